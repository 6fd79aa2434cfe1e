import lib_x

print(lib_x.__name__)
