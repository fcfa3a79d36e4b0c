// As the operator libraries lay one out: the definition in one file, and the functions in another.
#include "register/op_def_registry.h"

namespace ops {
struct Fill : OpDef {
    explicit Fill(const char* name) : OpDef(name)
    {
        Input("size").DataTypeList({ge::DT_INT64}).ValueDepend(REQUIRED);
        Output("y").DataType({ge::DT_INT32, ge::DT_FLOAT});
        Attr("step").Int();
        Attr("as_float").AttrType(OPTIONAL).Bool(false);
        OpAICoreConfig config;
        config.DynamicShapeSupportFlag(true).ExtendCfgInfo("opFile.value", "fill");
        AICore().AddConfig("ascend910b", config);
    }
};
OP_ADD(Fill);
}
