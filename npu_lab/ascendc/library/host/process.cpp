// How host code starts and ends, and the rest of what it asks of a system: time and random numbers.
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <random>
#include <typeinfo>

#include "npu_lab/import.h"
#include "npu_lab/wire.h"

NPU_LAB_IMPORT("stop") [[noreturn]] void Stop(const char* reason, const char* detail);
NPU_LAB_IMPORT("now") int64_t NanosecondsNow();

// The compiler renames main after its parameters.
extern "C" __attribute__((weak)) int __main_void();
extern "C" __attribute__((weak)) int __main_argc_argv(int count, char** arguments);

NPU_LAB_EXPORT("npu_lab_main") int RunMain(int count, char** arguments)
{
    return __main_void ? __main_void() : __main_argc_argv(count, arguments);
}

// The destructor of a global, or a function that was passed to atexit.
struct ExitHandler {
    void (*function)(void*);
    void* argument;
    ExitHandler* previous;
};

static ExitHandler* lastExitHandler;

// A global std::ofstream writes the end of its file only here.
NPU_LAB_EXPORT("npu_lab_run_exit_handlers") void RunExitHandlers()
{
    while (const ExitHandler* handler = lastExitHandler) {
        lastExitHandler = handler->previous;
        handler->function(handler->argument);
    }
}

static uint64_t randomState = 1;

extern "C" {

NPU_LAB_EXPORT("npu_lab_errno") int* __errno_location()
{
    static int number;
    return &number;
}

char* strerror(int number)
{
    const char* text = number == ENOENT   ? "No such file or directory"
                       : number == EACCES ? "Permission denied"
                       : number == EEXIST ? "File exists"
                       : number == EISDIR ? "Is a directory"
                                          : "Input/output error";
    return const_cast<char*>(text);
}

int strerror_r(int number, char* into, size_t size)
{
    snprintf(into, size, "%s", strerror(number));
    return 0;
}

void abort() { Stop("abort", ""); }

void __assert_fail(const char* condition, const char*, int, const char*)
{
    if (npu_lab::block.count != 0) {
        npu_lab::Ask("assert", {condition});
    }
    Stop("assert", condition);
}

void __cxa_pure_virtual() { abort(); }
void __abort_message(const char*, ...) { abort(); }
void __cxa_rethrow() { abort(); }
int __cxa_uncaught_exceptions() { return 0; }

void* __cxa_allocate_exception(size_t size) noexcept { return malloc(size); }

// Nothing is ever caught. The first base of a standard exception lies at its own address, and its
// type's description then leads to that base's.
void __cxa_throw(void* thrown, std::type_info* type, void (*)(void*))
{
    struct WithOneBase {
        const void* table;
        const char* name;
        const std::type_info* base;
    };
    const std::type_info* at = type;
    const void* oneBase = reinterpret_cast<const WithOneBase*>(&typeid(std::bad_alloc))->table;
    while (reinterpret_cast<const WithOneBase*>(at)->table == oneBase) {
        at = reinterpret_cast<const WithOneBase*>(at)->base;
    }
    const bool isStandard = *at == typeid(std::exception);
    Stop("throw", isStandard ? static_cast<std::exception*>(thrown)->what() : "?");
}

int __cxa_atexit(void (*function)(void*), void* argument, void*)
{
    if (npu_lab::block.count == 0) {  // A kernel has no heap, and never exits.
        lastExitHandler = new ExitHandler{function, argument, lastExitHandler};
    }
    return 0;
}

int atexit(void (*function)())
{
    const auto call = [](void* address) { reinterpret_cast<void (*)()>(address)(); };
    return __cxa_atexit(call, reinterpret_cast<void*>(function), nullptr);
}

char* getenv(const char*) { return nullptr; }
unsigned sleep(unsigned) { return 0; }
int usleep(unsigned) { return 0; }

time_t time(time_t* into)
{
    const time_t seconds = NanosecondsNow() / 1000000000;
    return into ? *into = seconds : seconds;
}

clock_t clock() { return NanosecondsNow() / 1000; }

int clock_gettime(clockid_t, timespec* into)
{
    const int64_t now = NanosecondsNow();
    *into = {now / 1000000000, now % 1000000000};
    return 0;
}

int gettimeofday(timeval* into, void*)
{
    const int64_t now = NanosecondsNow() / 1000;
    *into = {now / 1000000, now % 1000000};
    return 0;
}

// Knuth's linear congruential generator. Its numbers are not those of a board's C library.
void srand(unsigned seed) { randomState = seed; }
int rand()
{
    return (randomState = randomState * 6364136223846793005u + 1442695040888963407u) >> 33;
}
void srandom(unsigned seed) { srand(seed); }
long random() { return rand(); }
double drand48() { return rand() / (RAND_MAX + 1.0); }

int abs(int x) { return x < 0 ? -x : x; }
long labs(long x) { return x < 0 ? -x : x; }
long long llabs(long long x) { return x < 0 ? -x : x; }
int atoi(const char* text) { return strtol(text, nullptr, 10); }
long atol(const char* text) { return strtol(text, nullptr, 10); }
long long atoll(const char* text) { return strtol(text, nullptr, 10); }
double atof(const char* text) { return strtod(text, nullptr); }
float strtof_l(const char* text, char** end, locale_t) { return strtof(text, end); }
double strtod_l(const char* text, char** end, locale_t) { return strtod(text, end); }
long double strtold_l(const char* text, char** end, locale_t) { return strtod(text, end); }

// The product of two 128-bit integers, which WebAssembly lacks. <random> needs it. An optimiser
// would see what this computes, and call __multi3 for it.
__attribute__((optnone)) __uint128_t __multi3(__uint128_t a, __uint128_t b)
{
    const uint64_t a0 = static_cast<uint32_t>(a), a1 = static_cast<uint64_t>(a) >> 32;
    const uint64_t b0 = static_cast<uint32_t>(b), b1 = static_cast<uint64_t>(b) >> 32;
    const uint64_t low = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    const uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    uint64_t high = a1 * b1 + (middle >> 32) + ((a0 * b1 + static_cast<uint32_t>(middle)) >> 32);
    high += static_cast<uint64_t>(a >> 64) * static_cast<uint64_t>(b);
    high += static_cast<uint64_t>(b >> 64) * static_cast<uint64_t>(a);
    return static_cast<__uint128_t>(high) << 64 | low;
}

}  // extern "C"

namespace std {

void terminate() noexcept { abort(); }

chrono::steady_clock::time_point chrono::steady_clock::now() noexcept
{
    return time_point(nanoseconds(NanosecondsNow()));
}

chrono::system_clock::time_point chrono::system_clock::now() noexcept
{
    return time_point(microseconds(NanosecondsNow() / 1000));
}

random_device::random_device(const string&) {}
random_device::~random_device() {}
unsigned random_device::operator()() { return NanosecondsNow() * 0x9e3779b97f4a7c15u >> 32; }

}  // namespace std
