# The tests here build this from outside. It is also compiled with the rest, for the warnings and the analyser.
add_library(packaging-consumer OBJECT consumer/nearest.c)
target_link_libraries(packaging-consumer znear znear-client)
