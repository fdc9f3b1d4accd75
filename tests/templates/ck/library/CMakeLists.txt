foreach(operator gemm softmax)
  add_library(device_${operator}_instance OBJECT
              src/tensor_operation_instance/gpu/${operator}/device_${operator}_instance.cpp)
endforeach()
add_library(device_gemm_operations STATIC $<TARGET_OBJECTS:device_gemm_instance>)

install(TARGETS device_gemm_operations EXPORT ck ARCHIVE DESTINATION lib COMPONENT devel INCLUDES DESTINATION include)
install(DIRECTORY ../include/ck DESTINATION include COMPONENT devel)
install(EXPORT ck NAMESPACE composable_kernel:: FILE composable_kernelConfig.cmake
        DESTINATION lib/cmake/composable_kernel COMPONENT devel)
