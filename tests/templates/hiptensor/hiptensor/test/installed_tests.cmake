# A program is a test under its own name, and again in each tier.
foreach(tier "" " quick" " standard" " comprehensive" " full" " ffm-quick" " ffm-full")
  add_test("rank1_reduction_test${tier}" ../rank1_reduction_test)
  set_tests_properties("rank1_reduction_test${tier}" PROPERTIES SKIP_REGULAR_EXPRESSION "unsupported host device")
endforeach()
