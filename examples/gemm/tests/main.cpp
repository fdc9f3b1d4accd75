#include <cmath>
#include <limits>
#include <random>
#include <stdexcept>

#include "gemm/gemm.hpp"
#include "harness.hpp"

namespace {

using gemm::Buffer;
using Values = std::vector<float>;

constexpr float NOT_A_NUMBER = std::numeric_limits<float>::quiet_NaN();

Values random_values(int count, unsigned seed) {
    std::mt19937 engine(seed);
    std::uniform_real_distribution<float> between(-1, 1);
    Values values(count);
    for (float& value : values) value = between(engine);
    return values;
}

Values product(int m, int n, int k, float alpha, const Values& a, const Values& b, float beta, const Values& c) {
    Buffer out(c);
    gemm::sgemm(m, n, k, alpha, Buffer(a), Buffer(b), beta, out);
    return out.read();
}

void expect_near(const Values& actual, const Values& expected, double tolerance = 0) {
    if (actual.size() != expected.size()) throw std::runtime_error("the result has the wrong size");
    for (std::size_t i = 0; i < actual.size(); ++i) {
        if (std::abs(actual[i] - expected[i]) <= tolerance) continue;
        throw std::runtime_error("value " + std::to_string(i) + " is " + std::to_string(actual[i]) + ", not " +
                                 std::to_string(expected[i]));
    }
}

void expect_reference(int m, int n, int k, float alpha = 1, float beta = 0) {
    const Values a = random_values(m * k, 1), b = random_values(k * n, 2), c = random_values(m * n, 3);
    Values expected(c.size());
    for (int i = 0; i < m; ++i) {
        for (int j = 0; j < n; ++j) {
            double sum = 0;
            for (int p = 0; p < k; ++p) sum += static_cast<double>(a[i * k + p]) * b[p * n + j];
            expected[i * n + j] = static_cast<float>(alpha * sum + beta * c[i * n + j]);
        }
    }
    // Each of the k additions may round, and backends add in different orders.
    const double tolerance = 4 * std::numeric_limits<float>::epsilon() * (k * std::abs(alpha) + std::abs(beta));
    expect_near(product(m, n, k, alpha, a, b, beta, c), expected, tolerance);
}

void expect_refusal(const std::function<void()>& call) {
    try {
        call();
    } catch (const std::invalid_argument&) {
        return;
    }
    throw std::runtime_error("the call was accepted");
}

std::vector<harness::Test> all_tests() {
    return {
        {"multiplies a known pair",
         [] {
             const Values c = product(2, 2, 3, 1, {1, 2, 3, 4, 5, 6}, {7, 8, 9, 10, 11, 12}, 0, Values(4));
             expect_near(c, {58, 64, 139, 154});
         }},
        {"multiplies single values", [] { expect_reference(1, 1, 1); }},
        {"multiplies whole tiles", [] { expect_reference(128, 192, 64); }},
        {"multiplies one short of a tile", [] { expect_reference(63, 63, 15); }},
        {"multiplies one past a tile", [] { expect_reference(65, 65, 17); }},
        {"multiplies prime sizes", [] { expect_reference(131, 67, 257); }},
        {"multiplies a row by a matrix", [] { expect_reference(1, 300, 70); }},
        {"multiplies a matrix by a column", [] { expect_reference(300, 1, 70); }},
        {"multiplies along a long k", [] { expect_reference(3, 5, 4099); }},
        {"scales by alpha", [] { expect_reference(70, 33, 21, -2.5f, 0); }},
        {"adds to C", [] { expect_reference(70, 33, 21, 1, 1); }},
        {"applies alpha and beta together", [] { expect_reference(70, 33, 21, 0.75f, -1.5f); }},
        {"only scales C when k is 0", [] { expect_reference(5, 7, 0, 1, 3); }},
        {"accepts an empty C", [] { expect_reference(0, 7, 5); }},
        {"ignores C when beta is 0", [] { expect_near(product(1, 1, 1, 1, {2}, {3}, 0, {NOT_A_NUMBER}), {6}); }},
        {"ignores A and B when alpha is 0",
         [] { expect_near(product(1, 1, 1, 0, {NOT_A_NUMBER}, {NOT_A_NUMBER}, 2, {4}), {8}); }},
        {"refuses negative sizes", [] { expect_refusal([] { product(-1, -1, -1, 1, {1}, {1}, 0, {1}); }); }},
        {"refuses a short A", [] { expect_refusal([] { product(1, 1, 2, 1, {1}, {1, 2}, 0, {1}); }); }},
        {"refuses a short B", [] { expect_refusal([] { product(1, 1, 2, 1, {1, 2}, {1}, 0, {1}); }); }},
        {"refuses a short C", [] { expect_refusal([] { product(2, 1, 1, 1, {1, 2}, {1}, 0, {1}); }); }},
        {"refuses C as an input",
         [] {
             Buffer both(Values{1});
             expect_refusal([&] { gemm::sgemm(1, 1, 1, 1, both, Buffer(Values{1}), 0, both); });
         }},
    };
}

}  // namespace

int main(int argc, char** argv) {
    const std::string argument = argc == 2 ? argv[1] : "";
    if (argument == "--list") {
        for (const harness::Test& test : all_tests()) std::cout << test.name << "\n";
        return 0;
    }
    int count = 0, failures = 0;
    for (const harness::Test& test : all_tests()) {
        if (argc > 1 && test.name != argument) continue;
        ++count;
        if (!harness::passes(test)) ++failures;
    }
    if (count == 0) {
        std::cerr << "usage: gemm-tests [--list | NAME]\n";
        return 2;
    }
    std::cout << gemm::kernel_name() << ": " << count - failures << " passed, " << failures << " failed\n";
    return failures ? 1 : 0;
}
