// Puts points in Morton order for the peers. It is quick enough to run inside a timing, as znear's own sort does.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "common.hpp"

class MortonOrder {
    static constexpr int DIGIT_BITS = 11;
    static constexpr int CODE_BITS = 3 * DIGIT_BITS;
    static constexpr int ROW_BITS = 64 - CODE_BITS; // A key is a code above the number of its row.
    static constexpr size_t DIGITS = size_t{1} << DIGIT_BITS;

    int width;
    int axis_bits;
    std::array<std::array<uint64_t, 256>, 2> spread{}; // each byte of a cell's number, with its bits `width` apart
    std::vector<uint64_t> keys, spare;
    std::vector<uint32_t> rows;

    void add_axis(const double *values, int axis) {
        double low = INFINITY;
        double high = -INFINITY;
        for (size_t i = 0; i < keys.size(); i++) {
            low = std::min(low, values[i * width + axis]);
            high = std::max(high, values[i * width + axis]);
        }
        const double scale = high > low ? ((1 << axis_bits) - 0.5) / (high - low) : 0;
        for (size_t i = 0; i < keys.size(); i++) {
            const auto cell = static_cast<uint32_t>((values[i * width + axis] - low) * scale);
            keys[i] |= (spread[0][cell & 255] | spread[1][cell >> 8]) << (ROW_BITS + axis);
        }
    }

    void sort_by_digit(int shift) {
        std::array<uint32_t, DIGITS> starts{};
        for (uint64_t key : keys) starts[key >> shift & (DIGITS - 1)]++;
        std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
        for (uint64_t key : keys) spare[starts[key >> shift & (DIGITS - 1)]++] = key;
        keys.swap(spare);
    }

  public:
    explicit MortonOrder(int width) : width(width), axis_bits(std::min(CODE_BITS / width, 16)) {
        for (int bit = 0; bit < axis_bits; bit++)
            for (uint64_t byte = 0; byte < 256; byte++) spread[bit / 8][byte] |= (byte >> bit % 8 & 1) << bit * width;
    }

    // The numbers of the rows, in Morton order. They last until the next call.
    const std::vector<uint32_t> &of(const double *values, size_t count) {
        keys.resize(count);
        spare.resize(count);
        rows.resize(count);
        std::iota(keys.begin(), keys.end(), 0);
        for (int axis = 0; axis < width && axis_bits > 0; axis++) add_axis(values, axis);
        for (int shift = ROW_BITS; shift < 64; shift += DIGIT_BITS) sort_by_digit(shift);
        for (size_t i = 0; i < count; i++) rows[i] = keys[i] & ((uint64_t{1} << ROW_BITS) - 1);
        return rows;
    }

    // Copies the rows into `sorted`, and returns the number that each had.
    const std::vector<uint32_t> &sort(const std::vector<double> &values, std::vector<double> &sorted) {
        of(values.data(), values.size() / width);
        sorted.resize(values.size());
        for (size_t i = 0; i < rows.size(); i++)
            for (int axis = 0; axis < width; axis++) sorted[i * width + axis] = values[size_t{rows[i]} * width + axis];
        return rows;
    }
};
