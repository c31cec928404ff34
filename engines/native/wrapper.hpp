// Describes and calls any plain C++ function. See function.py for what Python expects of it.
#include <exception>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace kernelscope_wrapper {

// What is named after the user's code has a prefix, since their macros may have any other name.
struct Given { void* data; long long shape[4]; };
using kernelscope_given = Given;
struct Formal { long long kind, size, levels, is_vector, sides[2]; };

template <class T> struct Peeled {
    static void describe(Formal& formal) {
        using Number = typename std::conditional_t<
            std::is_enum_v<T>, std::underlying_type<T>, std::remove_cv<T>>::type;
        formal.kind = std::is_same_v<T, bool> ? 'b'
                    : std::is_floating_point_v<T> ? 'f'
                    : std::is_signed_v<Number> ? 'i'
                    : std::is_unsigned_v<Number> ? 'u' : 'V';
        formal.size = std::is_trivially_copyable_v<T> ? sizeof(T) : 0;
    }
};
template <> struct Peeled<void> { static void describe(Formal& formal) { formal.kind = 'v'; } };
template <class T> struct Peeled<T*> {
    static void describe(Formal& formal) {
        formal.levels += 1;
        formal.sides[0] = std::extent_v<T, 0>, formal.sides[1] = std::extent_v<T, 1>;
        Peeled<std::remove_cv_t<std::remove_all_extents_t<T>>>::describe(formal);
        if (formal.is_vector) formal.kind = 'V', formal.size = 0;  // Pointers and vectors are mixed.
    }
};
template <class T> struct Peeled<std::vector<T>> {
    static void describe(Formal& formal) {
        formal.levels += 1, formal.is_vector = 1;
        Peeled<T>::describe(formal);
    }
};

template <class T> constexpr bool is_vector = false;
template <class T> constexpr bool is_vector<std::vector<T>> = true;

// What a parameter holds. A pointer to a vector holds the vector.
template <class Declared, class T = std::decay_t<Declared>,
          class Pointed = std::remove_cv_t<std::remove_pointer_t<T>>>
using Content = std::conditional_t<is_vector<Pointed>, Pointed, T>;

template <class T> void fill(std::vector<T>& values, char*& from, const long long* shape) {
    values.resize(*shape);
    if constexpr (is_vector<T>) {
        for (T& row : values) fill(row, from, shape + 1);
    } else {
        __builtin_memcpy((void*)values.data(), from, *shape * sizeof(T));
        from += *shape * sizeof(T);
    }
}

template <class T> void copy_back(const std::vector<T>& values, char*& to, const long long* shape) {
    if ((long long)values.size() != *shape)
        throw std::length_error("a vector of " + std::to_string(*shape) + " values came back with "
                                + std::to_string(values.size()));
    if constexpr (is_vector<T>) {
        for (const T& row : values) copy_back(row, to, shape + 1);
    } else {
        // An input may be read-only, so only a change is written.
        if (__builtin_memcmp(to, values.data(), *shape * sizeof(T)))
            __builtin_memcpy(to, values.data(), *shape * sizeof(T));
        to += *shape * sizeof(T);
    }
}

// An argument, as the function takes it.
template <class Declared> struct Held {
    using T = Content<Declared>;
    Given given;
    std::conditional_t<is_vector<T> || std::is_pointer_v<T>, T, char> value{};

    explicit Held(Given argument) : given(argument) {
        char* from = (char*)given.data;
        if constexpr (is_vector<T>) fill(value, from, given.shape);
        else if constexpr (std::is_pointer_v<T>) value = (T)given.data;
    }
    decltype(auto) get() {
        if constexpr (is_vector<T> && std::is_pointer_v<Declared>) return &value;
        else if constexpr (is_vector<T> || std::is_pointer_v<T>) return (value);
        else return *(T*)given.data;
    }
    void finish() {
        char* to = (char*)given.data;
        constexpr bool may_change = std::is_same_v<Declared, T&> || std::is_same_v<Declared, T*>;
        if constexpr (is_vector<T> && may_change) copy_back(value, to, given.shape);
    }
};

template <class Work> const char* guarded(const char* verb, Work work) {
    static thread_local std::string message;
    try {
        work();
        return nullptr;
    } catch (const std::exception& error) {
        return (message = verb + std::string(error.what())).c_str();
    } catch (...) {
        return "threw an exception";
    }
}

template <class Result, class... Declared> struct Call {
    std::tuple<Held<Declared>...> arguments;
    void* result;

    template <std::size_t... I> Call(Given* given, std::index_sequence<I...>)
        : arguments{Held<Declared>(given[I])...}, result(given[sizeof...(I)].data) {}

    static void kernelscope_describe(long long* table) {
        *table = sizeof...(Declared);
        Formal* next = (Formal*)(table + 1);
        (Peeled<Content<Declared>>::describe(*next++), ...);
        Peeled<std::decay_t<Result>>::describe(*next);
    }
    static const char* kernelscope_prepare(Given* given, void** state) {
        return guarded("could not be given its arguments: ", [&] {
            *state = new Call(given, std::index_sequence_for<Declared...>{});
        });
    }
    const char* kernelscope_run(Result (*volatile function)(Declared...)) {
        return guarded("threw an exception: ", [&] {
            auto call = [&](auto&... held) { return function(held.get()...); };
            if constexpr (std::is_arithmetic_v<Result>) *(Result*)result = std::apply(call, arguments);
            else std::apply(call, arguments);
        });
    }
    const char* kernelscope_finish() {
        const char* error = guarded("resized an array: ", [&] {
            std::apply([](auto&... held) { (held.finish(), ...); }, arguments);
        });
        delete this;
        return error;
    }
};

template <class Result, class... Declared>
Call<Result, Declared...> kernelscope_call_of(Result (*)(Declared...));

}  // namespace kernelscope_wrapper
