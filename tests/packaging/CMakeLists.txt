# The tests build these from outside. They are also compiled with the rest, for the warnings and the analyser.
add_library(packaging-consumer OBJECT consumer/nearest.c ${PROJECT_SOURCE_DIR}/client/examples/nearest.c)
target_link_libraries(packaging-consumer znear znear-client)
