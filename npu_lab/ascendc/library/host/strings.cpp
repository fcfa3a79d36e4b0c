// <string.h> and <ctype.h>, in the only locale there is here: "C".
//
// Whatever reads a whole buffer goes through library/memory.cpp, so a device pointer is noticed.
#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

extern "C" {

const void* npu_lab_load(const void* address, size_t size);
void npu_lab_move(void* target, const void* source, size_t size);
void npu_lab_fill(void* target, char byte, size_t size);

static int At(const void* text, size_t index)
{
    return *static_cast<const unsigned char*>(
        npu_lab_load(static_cast<const char*>(text) + index, 1));
}

void* memmove(void* target, const void* source, size_t size)
{
    npu_lab_move(target, source, size);
    return target;
}

void* memcpy(void* target, const void* source, size_t size)
{
    return memmove(target, source, size);
}

void* memset(void* target, int byte, size_t size)
{
    npu_lab_fill(target, static_cast<char>(byte), size);
    return target;
}

int memcmp(const void* a, const void* b, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (const int difference = At(a, i) - At(b, i)) {
            return difference;
        }
    }
    return 0;
}

void* memchr(const void* text, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (At(text, i) == (byte & 0xff)) {
            return const_cast<char*>(static_cast<const char*>(text)) + i;
        }
    }
    return nullptr;
}

size_t strnlen(const char* text, size_t most)
{
    size_t length = 0;
    while (length < most && At(text, length)) {
        length++;
    }
    return length;
}

size_t strlen(const char* text) { return strnlen(text, -1); }

int strncmp(const char* a, const char* b, size_t most)
{
    const size_t length = strnlen(a, most);
    return memcmp(a, b, length < most ? length + 1 : most);
}

int strcmp(const char* a, const char* b) { return strncmp(a, b, -1); }

int strcasecmp(const char* a, const char* b)
{
    while (*a && tolower(*a) == tolower(*b)) {
        a++, b++;
    }
    return tolower(*a) - tolower(*b);
}

char* strcpy(char* target, const char* source)
{
    return static_cast<char*>(memcpy(target, source, strlen(source) + 1));
}

char* strncpy(char* target, const char* source, size_t size)
{
    return static_cast<char*>(memcpy(memset(target, 0, size), source, strnlen(source, size)));
}

char* strcat(char* target, const char* source)
{
    strcpy(target + strlen(target), source);
    return target;
}

char* strdup(const char* text)
{
    return strcpy(static_cast<char*>(malloc(strlen(text) + 1)), text);
}

// libc++ declares these three again for C++, so they are given their C names by hand.
char* FindFirst(const char* text, int letter) __asm__("strchr");
char* FindLast(const char* text, int letter) __asm__("strrchr");
char* FindText(const char* text, const char* wanted) __asm__("strstr");

char* FindFirst(const char* text, int letter)
{
    return static_cast<char*>(const_cast<void*>(memchr(text, letter, strlen(text) + 1)));
}

char* FindLast(const char* text, int letter)
{
    const char* at = text + strlen(text);
    while (at >= text && *at != static_cast<char>(letter)) {
        at--;
    }
    return at < text ? nullptr : const_cast<char*>(at);
}

char* FindText(const char* text, const char* wanted)
{
    for (; strncmp(text, wanted, strlen(wanted)); text++) {
        if (!*text) {
            return nullptr;
        }
    }
    return const_cast<char*>(text);
}

int isdigit(int c) { return c >= '0' && c <= '9'; }
int islower(int c) { return c >= 'a' && c <= 'z'; }
int isupper(int c) { return c >= 'A' && c <= 'Z'; }
int isalpha(int c) { return islower(c) || isupper(c); }
int isalnum(int c) { return isalpha(c) || isdigit(c); }
int isxdigit(int c) { return isdigit(c) || (tolower(c) >= 'a' && tolower(c) <= 'f'); }
int isspace(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
int isprint(int c) { return c >= ' ' && c <= '~'; }
int ispunct(int c) { return isprint(c) && c != ' ' && !isalnum(c); }
int tolower(int c) { return isupper(c) ? c - 'A' + 'a' : c; }
int toupper(int c) { return islower(c) ? c - 'a' + 'A' : c; }

// What libc++'s streams ask of a locale.
int isdigit_l(int c, locale_t) { return isdigit(c); }
int isxdigit_l(int c, locale_t) { return isxdigit(c); }
int tolower_l(int c, locale_t) { return tolower(c); }
int toupper_l(int c, locale_t) { return toupper(c); }
locale_t newlocale(int, const char*, locale_t) { return LC_GLOBAL_LOCALE; }
locale_t uselocale(locale_t) { return LC_GLOBAL_LOCALE; }
int strcoll_l(const char* a, const char* b, locale_t) { return strcmp(a, b); }
size_t strftime_l(char*, size_t, const char*, const struct tm*, locale_t) { return 0; }

size_t strxfrm_l(char* target, const char* source, size_t size, locale_t)
{
    strncpy(target, source, size);
    return strlen(source);
}

void freelocale(locale_t) {}
char* setlocale(int, const char*) { return const_cast<char*>("C"); }

}  // extern "C"
