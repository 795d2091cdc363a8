pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd gnutls jansson)
target_link_libraries(znear-server PUBLIC PkgConfig::HTTP)
