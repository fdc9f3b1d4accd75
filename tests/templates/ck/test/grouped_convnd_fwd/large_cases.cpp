#include <gtest/gtest.h>

TEST(TestGroupedConvnd, Large) { EXPECT_EQ(getenv("HSA_ENABLE_SDMA"), nullptr); }
