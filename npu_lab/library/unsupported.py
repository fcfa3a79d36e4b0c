"""The Ascend C and pyasc APIs that the emulator does not implement, and their alternatives.

To the C++ compiler such a name is undeclared. Once a header declares it, delete it here.
"""

import re
from typing import NamedTuple

from npu_lab.isa.vector.registry import get_cpp_name
from npu_lab.machine.findings import format_message
from npu_lab.machine.source_location import Language
from npu_lab.text.i18n import N_


class _ApiGroup(NamedTuple):
    alternative: str
    names: str = ""  # a pattern of Ascend C's names, which also matches their pyasc spellings
    pyasc_paths: str = ""  # a pattern of what only pyasc has, as a name or a path below `asc`


_API_GROUPS = (
    _ApiGroup(
        N_("vector instructions; the cube unit is outside this course"),
        "Mmad.*|Load(Data|Image).*|Fixpipe.*|[mM]atmul.*|TCubeTiling|REGIST_MATMUL_OBJ"
        "|CubeFormat|Conv[23]D.*|[ABC][12]|CO[12]|TSCM|PIPE_(M|MTE1|FIX)"
        "|(M|MTE1|FIX)_[A-Z123]+|[A-Z123]+_(M|MTE1|FIX)|__(cube|ca|cb|cc|cbuf)__",
        "set_load_.*|set_(fix|hf32|mm|aipp).*|Aipp.*|Cube.*|Iterate.*|init_const_value|InitConst.*"
        "|(Batch|Block|Layout)Mode|CO2Layout|QuantModes|ScheduleType|pad_t|TOTAL_L.*"
        r"|DEFAULT_C0_SIZE|(Hardware|HardEvent|PipeID)\..*|lib\.host.*|register_matmul"
        r"|(language\.)?adv\.(matmul\.)?get_.*",
    ),
    _ApiGroup(
        N_("NumPy arrays or CPU tensors as arguments; a launch moves them itself"),
        pyasc_paths=r"lib\.runtime.*",
    ),
    _ApiGroup(
        N_("one of the 910B chips, such as Platform.Ascend910B1"),
        pyasc_paths=r"runtime\.config\.Platform.*",
    ),
    _ApiGroup(
        N_("{api.cast} with a RoundMode, and {api.muls} for a scale"),
        "Floor|Round|Rint|Trunc(ate)?|Ascend(Anti|De)[qQ]uant.*|(Anti|De)?[qQ]uantize",
        r"adv\.ceil",
    ),
    _ApiGroup(
        N_("the basic instructions that the routine is made of, such as {api.exp} and {api.muls}"),
        "Swish|FastGelu|FasterGeluV2|[GR]eGLU|(Log|Simple)Soft[mM]ax.*|Soft[mM]ax(Flash|Grad).*"
        "|AdjustSoftMaxRes|LayerNorm(Grad.*|Config)|(Batch|Group|Deep)Norm.*|Normalize|Welford.*"
        "|Tan|(Sin|Cos|Asin|Acos|Atan)h?|Erfc|Log(2|10)?|Power|Lgamma|Digamma|Sign|Frac|Fmod|Hypot"
        "|Clamp(Max|Min)?|Is(Finite|Inf|Nan)|CumSum|Mean|Sum|Reduce(Mean|Prod|Any|All|XorSum)"
        "|Pattern|DropOut.*|Philox.*",
        r"adv(\..*)?",
    ),
    _ApiGroup(N_("Adds or Muls: the 910B has no such instruction"), "Subs|Divs|Neg"),
    _ApiGroup(
        N_("a TPipe with TQue and TBuf"),
        "TBufPool|InitBufPool|PopStackBuffer|.*SpmBuffer|TQueConfig|GetAbsAddr|TBuffAddr|GetState"
        "|SetAddr(WithOffset)?|address_|TensorTrait",
        "init_buf_.*|init_start_buf_handle",
    ),
    _ApiGroup(N_("the count form of the instruction"), "set_mask_count|AscendCUtils"),
    _ApiGroup(
        N_("{api.sync_all}, or a second launch"),
        "CrossCore.*|IB(Set|Wait)|NotifyNextBlock|WaitPreBlock|InitDetermineComputeWorkspace"
        "|DataSyncBarrier|MemDsbT|GroupBarrier|Mutex|SetNextTaskStart|WaitPreTaskEnd",
        "ib_(set|wait)",
    ),
    _ApiGroup(
        N_("the form that the 910B has; this one belongs to a later chip"),
        "Sort(Config|Type)|TopK(Config|Algo|Order)|(Get)?BroadcastTiling(Info)?|Ands|Ors",
    ),
    _ApiGroup(
        N_(
            "{api.data_copy_pad} with strides, {api.gather}, or {say.get_value} and {say.set_value}"
        ),
        "GetGatherMaskRemainCount|TransData|ConfusionTranspose.*|SliceInfo|(Un)?Pad|PaddingMode"
        "|N[dz]2N[dz].*|DataCopy(Enhanced|CO12Dst)Params|.*LoopMode.*|DataCopyMVType"
        "|(De)?Interleave",
    ),
    _ApiGroup(N_("CreateVecIndex, and then Muls and Adds"), "ArithProgression|Arange"),
    _ApiGroup(N_("Duplicate or Brcb, and then DataCopy"), "InitOutput|InitGlobalMemory|Fill"),
    _ApiGroup(
        N_("the separate instructions, such as {api.add}, {api.relu} and {api.cast}"),
        "(Add|Sub|Mul|FusedMulAdd|MulAdd)(Relu|Cast|Deq).*|DeqScale|int4b_t"
        "|BilinearInterpolation|(Fused)?(Abs|Exp)Sub|Prelu",
    ),
    _ApiGroup(
        N_("{api.compare} and {api.select}, or arithmetic on scalars"),
        "(Bitwise|Logical).*|[GS]etCmpMask|Where|SelectWithBytesMask",
        "count_bits_.*",
    ),
    _ApiGroup(N_("GetValue on the reduction's result"), "GetAccVal|GetReduce.*(Spr|Count)"),
    _ApiGroup(N_("kernel arguments"), "(List)?TensorDesc|NumericLimits", "[gs]et_sys_workspace"),
    _ApiGroup(
        N_("{api.data_copy_pad}, with {api.set_atomic_add} if cores share the result"),
        "(Read|Write)GmByPassDCache|dcci|DataCachePreload|Atomic.*|SetAtomicType"
        "|.*StoreAtomicConfig",
    ),
    _ApiGroup(
        N_("lab.profile and {printf}"),
        "GetSystemCycle|PrintTimeStamp|MetricsProf.*|GetProgramCounter",
        "dump_acc_chk_point|trap|print|to_file",
    ),
    _ApiGroup(
        N_("instructions on LocalTensor; this belongs to a later chip than the 910B"),
        "MicroAPI|Reg|RegTensor|Simt|__sim[dt]_vf__|asc_vf_call|Binary(Config|DefaultType)",
    ),
    _ApiGroup(
        N_("a launch on each card, with the exchange done by the host"),
        "Hccl.*|GetHcclContext|HCCL_.*|Mc2.*Tiling",
    ),
    _ApiGroup(
        N_("Ascend C's call for the same instruction, such as DataCopy or Add"),
        "copy_(gm|ubuf)_to_(gm|ubuf).*|set_vector_mask|v(add|sub|mul|div|exp|ln|abs|max|min)s?"
        "|get_imm|vector_dup|vconv_.*",
    ),
)


class _CppCalls(Language):
    """Spells every term in the table as the name of an Ascend C function."""

    def spell_term(self, term: str) -> str:
        return get_cpp_name(term)


_CPP = _CppCalls()


def find_alternative(name: str, language: Language = _CPP, pyasc_path: str = "") -> str:
    """Return what to use for the unsupported Ascend C `name`, or "" if the table lacks it.

    `pyasc_path` is the same name as pyasc has it. The advice is spelled for `language`.
    """
    paths = (pyasc_path, pyasc_path.rpartition(".")[2]) if pyasc_path else ()
    for alternative, names, pyasc_paths in _API_GROUPS:
        if re.fullmatch(names, name) or any(re.fullmatch(pyasc_paths, path) for path in paths):
            return format_message(alternative, language, printf=f"{language.prefix}printf")
    return ""
