import pytest

import npu_lab as lab


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Load C++ from a file of its own, after the header and `using namespace AscendC;`.

    The text starts with a line break, and they go before that, so its line numbers hold.
    """

    def load(text, **options):
        directory = tmp_path_factory.mktemp("cpp")
        (directory / "start.h").write_text(
            '#include "kernel_operator.h"\nusing namespace AscendC;\n'
        )
        (directory / "kernel.cpp").write_text(f'#include "start.h"{text}', "utf-8")
        return lab.load_ascendc(directory / "kernel.cpp", **options)

    return load
