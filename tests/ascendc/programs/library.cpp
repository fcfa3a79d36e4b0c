// The parts of the standard library that samples lean on.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <unordered_map>

int main(int argc, char** argv)
{
    if (argc > 1) {
        std::cout << (std::ofstream(argv[1]) ? "opened" : "refused") << std::endl;
        return 0;
    }
    struct stat facts;
    stat("input/x.bin", &facts);
    std::vector<float> x(facts.st_size / sizeof(float));
    std::ifstream("input/x.bin", std::ios::binary).read((char*)x.data(), facts.st_size);
    std::sort(x.begin(), x.end());
    for (float& value : x) value = std::tanh(value) + std::pow(2.0, value) + std::erf(value);
    mkdir("output", 0700);
    const int file = open("./output/y.bin", O_RDWR | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    write(file, x.data(), facts.st_size);
    close(file);

    FILE* text = fopen("output/log.txt", "w+");
    fprintf(text, "%d %.2f rows", -12, 0.25);
    rewind(text);
    int whole;
    float part;
    char word[8];
    const int count = fscanf(text, "%d %f %7s", &whole, &part, word);
    printf("%d|%5d|%-6.1e|%s|%zu|%#x|%c|%lld\n", count, whole, part, word, sizeof(long), 255, 'A', -1ll);

    std::mt19937 engine;
    engine.discard(9999);
    std::cout << engine() << " 中文" << std::endl;
    double sum = 0;
    std::normal_distribution<float> normal(5, 1);
    std::mt19937_64 wide(std::random_device{}());
    for (int i = 0; i < 4000; i++) sum += normal(engine) + std::uniform_int_distribution<long>(1, 1)(wide);
    std::ostringstream line;
    line << std::fixed << std::setprecision(0) << std::setw(4) << sum / 4000 << ' ' << std::stoi("42");
    std::unordered_map<std::string, std::shared_ptr<int>> named{{"a", std::make_shared<int>(3)}};
    try {
        std::cout << line.str() << ' ' << std::to_string(*named.at("a") / 2.0) << std::endl;
    } catch (const std::exception& error) {
        std::cerr << error.what();
    }
    return std::chrono::steady_clock::now().time_since_epoch().count() <= 0;
}
