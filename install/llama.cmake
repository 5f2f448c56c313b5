# Builds only what Nightmill uses of llama-cpp-python 0.3.38, and optimizes only what runs while it answers.
# CMake reads this after the package's `project()`: -DCMAKE_PROJECT_llama_cpp_INCLUDE=THIS_FILE.

set(LLAVA_BUILD OFF CACHE BOOL "" FORCE)
# The package forces the cached setting on, for a library that its Python never loads. A variable hides that setting.
set(LLAMA_BUILD_COMMON OFF)

# Compiles the files of libllama that match as one, since most of a file's time goes on the same headers.
function(nightmill_join name level)
    list(TRANSFORM ARGN PREPEND "${folder}/")
    file(GLOB files ${ARGN})
    list(REMOVE_ITEM files ${taken})
    set(taken ${taken} ${files} PARENT_SCOPE)
    list(TRANSFORM files REPLACE "(.+)" "#include \"\\1\"\n")
    string(JOIN "" includes ${files})
    set(joined "${CMAKE_BINARY_DIR}/joined/${name}.cpp")
    file(CONFIGURE OUTPUT "${joined}" CONTENT "${includes}")
    set_source_files_properties("${joined}" TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS ${level})
    target_sources(llama PRIVATE "${joined}")
endfunction()

function(nightmill_trim_build)
    set_target_properties(vendor-hash PROPERTIES EXCLUDE_FROM_ALL ON)

    # All arithmetic is in ggml, which keeps -O3. These files read headers, or serve training and several devices.
    get_target_property(folder ggml-base SOURCE_DIR)
    set_source_files_properties(
        "${folder}/gguf.cpp" "${folder}/ggml-opt.cpp" "${folder}/ggml-backend-meta.cpp"
        TARGET_DIRECTORY ggml-base PROPERTIES COMPILE_OPTIONS -Og
    )

    get_target_property(folder llama SOURCE_DIR)
    set(taken none)
    set_target_properties(llama PROPERTIES SOURCES "" UNITY_BUILD OFF)
    # What works on every token goes first, as the linker keeps the first copy of a template.
    nightmill_join(tokens -O2 llama-batch.cpp llama-context.cpp llama-kv-cache.cpp llama-vocab.cpp)
    nightmill_join(unicode -O2 unicode.cpp)
    # The rest loads a model, or lays out a batch's graph. Files that use the same private names are kept apart.
    nightmill_join(graph -Og llama-graph.cpp llama-memory*.cpp llama-model.cpp)
    nightmill_join(rest -Og llama*.cpp)
    nightmill_join(models-1 -Og models/[a-f]*.cpp)
    nightmill_join(models-2 -Og models/[g-l]*.cpp)
    nightmill_join(models-3 -Og models/*.cpp)
    nightmill_join(tables -O0 *.cpp)
endfunction()

cmake_language(DEFER CALL nightmill_trim_build)
