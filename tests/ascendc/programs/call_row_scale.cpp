// Calls RowScale by aclnn. Its argument chooses a way to go wrong.
#include <cstdio>
#include <string>
#include <vector>

#include "aclnn_row_scale.h"

int main(int argc, char** argv)
{
    const std::string fault = argc > 1 ? argv[1] : "";
    const int64_t wide[] = {2, 32}, narrow[] = {2, 16}, window[] = {8, 24}, transposed[] = {1, 2};
    std::vector<float> values(64);
    for (size_t i = 0; i < values.size(); i++) values[i] = i;
    aclrtStream stream;
    void *xMemory, *yMemory, *workspace = nullptr;
    aclrtSetDevice(0);
    aclrtCreateStream(&stream);
    aclrtMalloc(&xMemory, 256, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&yMemory, fault == "small" ? 32 : 128, ACL_MEM_MALLOC_HUGE_FIRST);  // blame: small
    aclrtMemcpy(xMemory, 256, values.data(), 256, ACL_MEMCPY_HOST_TO_DEVICE);
    aclTensor* x = aclCreateTensor(wide, 2, ACL_FLOAT, transposed, 0, ACL_FORMAT_ND, wide, 2, xMemory);
    aclTensor* y = aclCreateTensor(narrow, 2, fault == "dtype" ? ACL_FLOAT16 : ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, narrow, 2, yMemory);

    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    aclIntArray* columns = aclCreateIntArray(window, 2);
    if (aclnnRowScaleGetWorkspaceSize(x, nullptr, 0.5, columns, nullptr, y, &bytes, &executor)) return 2;  // blame: dtype small
    if (fault != "workspace") aclrtMalloc(&workspace, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
    if (aclnnRowScale(workspace, bytes, executor, stream)) return 3;       // blame: workspace early
    if (fault == "again") aclnnRowScale(workspace, bytes, executor, stream);  // blame: again
    if (fault != "early") aclrtSynchronizeStream(stream);
    aclrtMemcpy(values.data(), 128, yMemory, 128, ACL_MEMCPY_DEVICE_TO_HOST);  // blame: early
    printf("%g %g\n", values[0], values[31]);
    aclDestroyIntArray(columns);
    aclDestroyTensor(x);
}
