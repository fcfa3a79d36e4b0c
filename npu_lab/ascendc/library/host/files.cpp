// <stdio.h> and the POSIX calls on files. Python holds the files (host/files.py), and formats the
// text (host/formats.py). It answers a failure with minus an errno.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npu_lab/import.h"
#include "npu_lab/wire.h"

NPU_LAB_IMPORT("file.open") long OpenFile(const char* path, int flags);
NPU_LAB_IMPORT("file.close") long CloseFile(int file);
NPU_LAB_IMPORT("file.read") long ReadFile(int file, void* into, size_t size);
NPU_LAB_IMPORT("file.write") long WriteFile(int file, const void* source, size_t size);
NPU_LAB_IMPORT("file.seek") long SeekFile(int file, long offset, int whence);
NPU_LAB_IMPORT("file.size") long SizeOf(const char* path, int file);  // -EISDIR for a folder
NPU_LAB_IMPORT("file.mkdir") long MakeFolder(const char* path);
NPU_LAB_IMPORT("file.remove") long RemoveFile(const char* path);
NPU_LAB_IMPORT("scan") int Scan(const char* text, const char* format, va_list values, long* used);

// What a FILE* points to.
struct Stream {
    int file;
    bool isAtEnd = false;
    bool hasFailed = false;
};

static Stream& Behind(FILE* stream) { return *reinterpret_cast<Stream*>(stream); }

static Stream standard[] = {{STDIN_FILENO}, {STDOUT_FILENO}, {STDERR_FILENO}};

static long Checked(long answer)
{
    if (answer < 0) {
        errno = static_cast<int>(-answer);
    }
    return answer < 0 ? -1 : answer;
}

static int Describe(long size, struct stat* facts)
{
    *facts = {};
    facts->st_mode = size == -EISDIR ? S_IFDIR | 0755 : S_IFREG | 0644;
    facts->st_size = size < 0 ? 0 : size;
    return size == -EISDIR || Checked(size) >= 0 ? 0 : -1;
}

// The body of a function with `...`, which hands its values on as a va_list.
#define PASS_ON(call) \
    va_list values; \
    va_start(values, format); \
    const int result = call; \
    va_end(values); \
    return result

extern "C" {

int open(const char* path, int flags, ...) { return Checked(OpenFile(path, flags)); }
int close(int file) { return Checked(CloseFile(file)); }
ssize_t read(int file, void* into, size_t size) { return Checked(ReadFile(file, into, size)); }
off_t lseek(int file, off_t offset, int whence) { return Checked(SeekFile(file, offset, whence)); }
int stat(const char* path, struct stat* facts) { return Describe(SizeOf(path, -1), facts); }
int fstat(int file, struct stat* facts) { return Describe(SizeOf(nullptr, file), facts); }
int mkdir(const char* path, mode_t) { return Checked(MakeFolder(path)); }
int remove(const char* path) { return Checked(RemoveFile(path)); }
int unlink(const char* path) { return remove(path); }

ssize_t write(int file, const void* source, size_t size)
{
    return Checked(WriteFile(file, source, size));
}

int access(const char* path, int)
{
    struct stat facts;
    return stat(path, &facts);
}

FILE* const stdin = reinterpret_cast<FILE*>(&standard[0]);
FILE* const stdout = reinterpret_cast<FILE*>(&standard[1]);
FILE* const stderr = reinterpret_cast<FILE*>(&standard[2]);

FILE* fdopen(int file, const char*)
{
    return file < 0 ? nullptr : reinterpret_cast<FILE*>(new Stream{file});
}

FILE* fopen(const char* path, const char* mode)
{
    int flags = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    flags |= *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;
    return fdopen(open(path, flags | (strchr(mode, 'x') ? O_EXCL : 0)), mode);
}

// This read is checked, so that a null FILE* is reported.
const void* npu_lab_load(const void* address, size_t size);
int fileno(FILE* stream) { return *static_cast<const int*>(npu_lab_load(stream, sizeof(int))); }

int fclose(FILE* stream) { return close(fileno(stream)); }
int feof(FILE* stream) { return Behind(stream).isAtEnd; }
int ferror(FILE* stream) { return Behind(stream).hasFailed; }
void clearerr(FILE* stream) { Behind(stream) = {fileno(stream)}; }

// Nothing is buffered on this side.
int fflush(FILE*) { return 0; }
void setbuf(FILE*, char*) {}
int setvbuf(FILE*, char*, int, size_t) { return 0; }

size_t fread(void* into, size_t size, size_t count, FILE* stream)
{
    const ssize_t got = read(fileno(stream), into, size * count);
    Behind(stream).hasFailed |= got < 0;
    Behind(stream).isAtEnd |= static_cast<size_t>(got) < size * count;
    return got <= 0 ? 0 : got / size;
}

size_t fwrite(const void* source, size_t size, size_t count, FILE* stream)
{
    const int file = fileno(stream);
    const ssize_t put = size * count ? write(file, source, size * count) : 0;  // a flush has 0
    Behind(stream).hasFailed |= put < 0;
    return put <= 0 ? 0 : put / size;
}

int fseeko(FILE* stream, off_t offset, int whence)
{
    Behind(stream).isAtEnd = false;
    return lseek(fileno(stream), offset, whence) < 0 ? -1 : 0;
}

off_t ftello(FILE* stream) { return lseek(fileno(stream), 0, SEEK_CUR); }
int fseek(FILE* stream, long offset, int whence) { return fseeko(stream, offset, whence); }
long ftell(FILE* stream) { return ftello(stream); }
void rewind(FILE* stream) { fseek(stream, 0, SEEK_SET); }

int fgetc(FILE* stream)
{
    unsigned char letter;
    return fread(&letter, 1, 1, stream) ? letter : EOF;
}

int getc(FILE* stream) { return fgetc(stream); }
int getchar() { return fgetc(stdin); }
int ungetc(int letter, FILE* stream) { return fseek(stream, -1, SEEK_CUR) ? EOF : letter; }

char* fgets(char* line, int size, FILE* stream)
{
    int length = 0;
    for (int letter = 0; length < size - 1 && letter != '\n' && (letter = fgetc(stream)) != EOF;) {
        line[length++] = static_cast<char>(letter);
    }
    line[length] = 0;
    return length ? line : nullptr;
}

int fputc(int letter, FILE* stream) { return fwrite(&letter, 1, 1, stream) ? letter : EOF; }
int putc(int letter, FILE* stream) { return fputc(letter, stream); }
int putchar(int letter) { return fputc(letter, stdout); }
int fputs(const char* text, FILE* stream) { return write(fileno(stream), text, strlen(text)); }
int puts(const char* text) { return printf("%s\n", text); }
void perror(const char* text) { fprintf(stderr, "%s: %s\n", text, strerror(errno)); }

int vfprintf(FILE* stream, const char* format, va_list values)
{
    char buffer[1024];
    const size_t size = vsnprintf(buffer, sizeof buffer, format, values);
    // A kernel has no heap. What it prints joins the rest of its launch's output.
    if (npu_lab::block.count != 0) {
        npu_lab::Send("printf.value", {buffer});
        return npu_lab::Ask("printf", {"%s"});
    }
    if (size < sizeof buffer) {
        return write(fileno(stream), buffer, size);
    }
    char* text;
    const int length = vasprintf(&text, format, values);
    const int written = write(fileno(stream), text, length);
    free(text);
    return written;
}

int vasprintf(char** text, const char* format, va_list values)
{
    const size_t size = vsnprintf(nullptr, 0, format, values) + 1;
    return vsnprintf(*text = static_cast<char*>(malloc(size)), size, format, values);
}

int vprintf(const char* format, va_list values) { return vfprintf(stdout, format, values); }
int printf(const char* format, ...) { PASS_ON(vprintf(format, values)); }
int fprintf(FILE* stream, const char* format, ...) { PASS_ON(vfprintf(stream, format, values)); }
int sprintf(char* into, const char* format, ...) { PASS_ON(vsnprintf(into, ~0u, format, values)); }
int asprintf(char** text, const char* format, ...) { PASS_ON(vasprintf(text, format, values)); }

int snprintf(char* into, size_t size, const char* format, ...)
{
    PASS_ON(vsnprintf(into, size, format, values));
}

int vsscanf(const char* text, const char* format, va_list values)
{
    long used;
    return Scan(text, format, values, &used);
}

int vfscanf(FILE* stream, const char* format, va_list values)
{
    char ahead[4096];
    const long length = fread(ahead, 1, sizeof ahead - 1, stream);
    ahead[length] = 0;
    long used;
    const int count = Scan(ahead, format, values, &used);
    if (used < length) {
        fseek(stream, used - length, SEEK_CUR);
    }
    return count;
}

int sscanf(const char* text, const char* format, ...) { PASS_ON(vsscanf(text, format, values)); }
int fscanf(FILE* stream, const char* format, ...) { PASS_ON(vfscanf(stream, format, values)); }
int scanf(const char* format, ...) { PASS_ON(vfscanf(stdin, format, values)); }

}  // extern "C"
