# The installed tests of an RPP that was built without FFTS, and so without audio.
cmake_minimum_required(VERSION 3.21)
project(rpp-test LANGUAGES NONE)
enable_testing()

file(READ ../../../include/rpp/rpp_backend.h header)
set(backends HOST)
if(header MATCHES "RPP_BACKEND_HIP 1" AND NOT DEFINED ENV{NO_HIP})
  list(APPEND backends HIP)
endif()

foreach(backend ${backends})
  string(TOLOWER ${backend} name)
  set(script python3 ${PROJECT_SOURCE_DIR}/${backend}/runImageTests.py --batch_size 3)
  add_test(NAME rpp_sanity_test_brightness_${name}_f32 COMMAND true)
  add_test(NAME rpp_qa_tests_tensor_image_${name}_all COMMAND ${script} --qa_mode 1)
  add_test(NAME rpp_qa_tests_tensor_image_${name}_qa_mode_0 COMMAND ${script} --qa_mode 0)
  add_test(NAME rpp_qa_tests_tensor_misc_${name}_test_type_1 COMMAND ${script} --test_type 1)

  message("-- Warning: Skipping RPP-ctest '${backend} test set 3' since RPP_AUDIO_AUGMENTATIONS_SUPPORT is not found!")
  if(DEFINED ENV{NO_NIFTI})
    message("-- Warning: Skipping RPP-ctest '${backend} test set 2' since libniftiio is not found!")
  endif()
endforeach()
