// The host's side of a launch: devices, memory and streams.
//
// This is not the vendor's header. We wrote it from the documented interface.
#pragma once

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

inline aclError aclInit(const char* /*configPath*/) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
