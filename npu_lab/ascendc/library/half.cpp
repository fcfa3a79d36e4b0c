// WebAssembly has no 16-bit floats, so the compiler calls these to convert a `half`.
#include <stdint.h>

namespace {

constexpr int FRACTION_BITS = 10;
constexpr uint16_t INFINITE = 0x7c00;

// Rounds to the nearest half, and a tie to the even one.
uint16_t RoundToHalf(double value)
{
    const uint64_t bits = __builtin_bit_cast(uint64_t, value);
    const uint16_t sign = (bits >> 48) & 0x8000;
    if (value != value) {
        return sign | INFINITE | 0x200;
    }
    // The exponent as a half would store it. Below 1 the half is subnormal, and keeps fewer bits.
    const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023 + 15;
    const int dropped = 52 - FRACTION_BITS + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) {
        return sign;
    }
    const uint64_t digits = (bits & ((1ul << 52) - 1)) | (1ul << 52);
    const uint64_t isOdd = (digits >> dropped) & 1;
    uint64_t rounded = (digits + (1ul << (dropped - 1)) - 1 + isOdd) >> dropped;
    // The leading 1 of the digits adds the last step to the exponent.
    rounded += exponent < 1 ? 0 : static_cast<uint64_t>(exponent - 1) << FRACTION_BITS;
    return sign | (rounded < INFINITE ? rounded : INFINITE);
}

}  // namespace

extern "C" {

uint16_t __truncdfhf2(double value) { return RoundToHalf(value); }

uint16_t __truncsfhf2(float value) { return RoundToHalf(value); }

float __extendhfsf2(uint32_t bits)
{
    const uint32_t sign = (bits & 0x8000) << 16;
    const uint32_t shifted = (bits & 0x7fff) << 13;
    if ((bits & INFINITE) == INFINITE) {
        return __builtin_bit_cast(float, sign | shifted | 0x7f800000);
    }
    // The two formats' exponents are biased 112 apart.
    const float magnitude = __builtin_bit_cast(float, shifted) * 0x1p112f;
    return sign ? -magnitude : magnitude;
}

}  // extern "C"
