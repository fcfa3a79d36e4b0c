// How C++ and Python call each other.
#pragma once

// Declares a function that Python supplies, under this name in a Guest's `imports`.
#define NPU_LAB_IMPORT(name) extern "C" __attribute__((import_module("lab"), import_name(name)))

// Defines a function that Python can run with `Guest.call`.
#define NPU_LAB_EXPORT(name) extern "C" __attribute__((export_name(name), used))
