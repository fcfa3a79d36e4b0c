// OpDef, with which an operator declares its tensors, attributes, host functions and chips.
//
// This is not the vendor's header. We wrote it from the documented interface. Each setter passes
// its value straight to Python, where operators/definition.py puts the definition together.
#pragma once

#include "register/op_impl_registry.h"

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };

struct OpParamDef {
    NPU_LAB_SETTER(ParamType, Option, "kind")
    // Entry i of every tensor's list makes one combination. A ...List goes with every combination.
    NPU_LAB_SETTER(DataType, const std::vector<ge::DataType>&, "dtypes")
    NPU_LAB_SETTER(DataTypeList, const std::vector<ge::DataType>&, "any_dtypes")
    NPU_LAB_SETTER(Format, const std::vector<ge::Format>&, "formats")
    NPU_LAB_SETTER(FormatList, const std::vector<ge::Format>&, "any_formats")
    NPU_LAB_IGNORED(AutoContiguous)
    NPU_LAB_IGNORED(IgnoreContiguous)
    NPU_LAB_IGNORED(OutputShapeDependOnCompute)
    NPU_LAB_IGNORED(Version)
    NPU_LAB_IGNORED(Comment)
    NPU_LAB_IGNORED(To)

    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& ValueDepend(Option, DependScope = {}) { return With("value"); }
    OpParamDef& Scalar() { return With("scalar"); }
    OpParamDef& ScalarList() { return With("value"); }

    // The output is filled with this before the kernel starts.
    OpParamDef& InitValue(uint64_t value)
    {
        declared.Tell("initial", value);
        return *this;
    }

    OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL)
    {
        if (what == FollowType::ALL || what == FollowType::DTYPE) {
            declared.Tell("dtype_of", input, strlen(input));
        }
        if (what == FollowType::ALL || what == FollowType::SHAPE) {
            declared.Tell("shape_of", input, strlen(input));
        }
        return *this;
    }

    OpParamDef& With(const char* key)
    {
        declared.Tell(key, true);
        return *this;
    }

    npu_lab::Declaration declared;
};

// An attribute's type, with or without a default.
#define NPU_LAB_ATTRIBUTE_TYPE(Name, type) \
    OpAttrDef& Name() \
    { \
        declared.Tell("type", type, strlen(type)); \
        return *this; \
    }

struct OpAttrDef {
    NPU_LAB_SETTER(AttrType, Option, "kind")
    NPU_LAB_IGNORED(Version)
    NPU_LAB_IGNORED(Comment)
    NPU_LAB_ATTRIBUTE_TYPE(Bool, "bool")
    NPU_LAB_ATTRIBUTE_TYPE(Int, "int")
    NPU_LAB_ATTRIBUTE_TYPE(Float, "float")
    NPU_LAB_ATTRIBUTE_TYPE(String, "string")
    NPU_LAB_ATTRIBUTE_TYPE(ListBool, "list_bool")
    NPU_LAB_ATTRIBUTE_TYPE(ListInt, "list_int")
    NPU_LAB_ATTRIBUTE_TYPE(ListFloat, "list_float")
    NPU_LAB_ATTRIBUTE_TYPE(ListListInt, "list_list_int")

    OpAttrDef& Bool(bool value) { return Bool().Default(value); }
    OpAttrDef& Int(int64_t value) { return Int().Default(value); }
    OpAttrDef& Float(float value) { return Float().Default(value); }
    OpAttrDef& ListInt(const std::vector<int64_t>& values) { return ListInt().Default(values); }
    OpAttrDef& ListFloat(const std::vector<float>& values) { return ListFloat().Default(values); }

    OpAttrDef& String(const char* text)
    {
        return String().Default(std::vector<char>(text, text + strlen(text)));
    }

    OpAttrDef& ListBool(const std::vector<bool>& values)
    {
        return ListBool().Default(std::vector<char>(values.begin(), values.end()));
    }

    // Each inner list goes as its length, and then its elements.
    OpAttrDef& ListListInt(const std::vector<std::vector<int64_t>>& lists)
    {
        std::vector<int64_t> flat;
        for (const auto& list : lists) {
            flat.push_back(list.size());
            flat.insert(flat.end(), list.begin(), list.end());
        }
        return ListListInt().Default(flat);
    }

    template <class T>
    OpAttrDef& Default(const T& value)
    {
        declared.Tell("default", value);
        return *this;
    }

    npu_lab::Declaration declared;
};

// The settings for one chip. The lab goes by the OpDef's own lists of types.
struct OpAICoreConfig {
    OpAICoreConfig(const char* /*chip*/ = "") {}

    OpParamDef& Input(const char* name) { return *new OpParamDef{{"", "input", name}}; }
    OpParamDef& Output(const char* name) { return Input(name); }
    NPU_LAB_IGNORED(AsyncFlag)
    NPU_LAB_IGNORED(DynamicCompileStaticFlag)
    NPU_LAB_IGNORED(DynamicFormatFlag)
    NPU_LAB_IGNORED(DynamicRankSupportFlag)
    NPU_LAB_IGNORED(DynamicShapeSupportFlag)
    NPU_LAB_IGNORED(ExtendCfgInfo)
    NPU_LAB_IGNORED(NeedCheckSupportFlag)
    NPU_LAB_IGNORED(PrecisionReduceFlag)
    NPU_LAB_IGNORED(RangeLimitValue)
};

struct OpAICoreDef {
    NPU_LAB_SETTER(SetTiling, npu_lab::TilingFunction, "TilingFunc")
    NPU_LAB_IGNORED(SetTilingParse)
    NPU_LAB_IGNORED(SetCheckSupport)
    NPU_LAB_IGNORED(SetOpSelectFormat)
    NPU_LAB_IGNORED(SetOpSupportInfo)
    NPU_LAB_IGNORED(SetOpSpecInfo)
    NPU_LAB_IGNORED(SetParamGeneralize)
    NPU_LAB_IGNORED(LaunchWithZeroEleOutputTensors)

    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& = {})
    {
        npu_lab::Declaration{declared.op, "chip", chip}.Tell("named", true);
        return *this;
    }

    npu_lab::Declaration declared;
};

class OpDef {
public:
    explicit OpDef(const char* name) : declared{name}, core{{name}}
    {
        declared.Tell("OpDef", true);
    }

    OpParamDef& Input(const char* name) { return Part<OpParamDef>("input", name); }
    OpParamDef& Output(const char* name) { return Part<OpParamDef>("output", name); }
    OpAttrDef& Attr(const char* name) { return Part<OpAttrDef>("attribute", name); }
    OpAICoreDef& AICore() { return core; }

private:
    template <class T>
    T& Part(const char* part, const char* name)
    {
        T* made = new T{{declared.op, part, name}};
        made->declared.Tell("named", true);
        return *made;
    }

    npu_lab::Declaration declared;
    OpAICoreDef core;

public:
    NPU_LAB_SETTER(SetInferShape, npu_lab::InferShapeFunction, "InferShape")
    NPU_LAB_SETTER(SetInferDataType, npu_lab::InferTypeFunction, "InferDataType")
    NPU_LAB_IGNORED(SetInferShapeRange)
    NPU_LAB_IGNORED(EnableFallBack)
    NPU_LAB_IGNORED(FormatMatchMode)
    NPU_LAB_IGNORED(Comment)
};

}  // namespace ops

#define OP_ADD(Op, ...) static Op npuLabDefinitionOf##Op(#Op)
