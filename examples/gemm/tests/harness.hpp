// A small test runner, so that the tests need no framework installed.
#pragma once

#include <functional>
#include <iostream>
#include <string>
#include <vector>

namespace harness {

// A test fails by throwing.
struct Test {
    std::string name;
    std::function<void()> body;
};

inline bool passes(const Test& test) {
    try {
        test.body();
    } catch (const std::exception& error) {
        std::cout << "FAIL " << test.name << ": " << error.what() << std::endl;
        return false;
    }
    std::cout << "ok   " << test.name << std::endl;
    return true;
}

}  // namespace harness
