// Dropout, the residual connection and layer norm. Every matrix is [rows, width].

// Writes `residual + dropout(branch + bias)`, and sums it by column for a backward pass.
//
// `residual`, `bias` and `partial_sums` may be null. The last is [rows / PATCH_ROWS, width].
KERNEL(add_dropped, THREADS, 2 + BF16, Element* output, float* partial_sums,
       const Element* residual, const Element* branch, const float* bias, int rows, int width,
       Dropout dropout) {
    Patch patch = patch_of_block(rows, width);
    Fetched<Element> branches[WARP_ROWS];
    Fetched<Element> residuals[WARP_ROWS];
    patch.fetch_rows(branches, branch);
    patch.fetch_rows(residuals, residual);
    Eight shift = patch.load_columns(bias);

    Eight sums = {};
    EACH_ROW(r) {
        Eight value = widen(branches[r]);
        add_to(value, shift);
        multiply_by(value, mask(dropout, patch.clamped_row(r), patch.column()));
        add_to(value, widen(residuals[r]));
        store(output + patch.offset(r), patch.count(r), value);
        if (patch.count(r) > 0) {
            add_to(sums, value);
        }
    }
    if (partial_sums) {
        patch.write_column_sums(partial_sums, sums);
    }
}

// In a layer norm, a warp takes a row. Each lane reads back only what it wrote itself, so no barrier
// is needed. The first pass over the row fetches this many times eight values at once, and the later
// ones find the row in the cache.
constexpr int ROW_FETCHES = 2;

// A loop over the steps of that first pass, and one over the fetches of a step. In both, `column` is
// the first of this lane's eight columns.
#define EACH_STEP_OF_ROW(column, width) \
    for (int column = 8 * lane(); column < width; column += ROW_FETCHES * 8 * WARP_SIZE)
#define EACH_FETCH(f, column, first) \
    _Pragma("unroll") for (int f = 0, column = first; f < ROW_FETCHES; f++, column += 8 * WARP_SIZE)

// Normalises the row `input` into `values`, which may be the same row, and writes it with gain and
// bias to `output`. `lane_sum` is the sum of this lane's share of the row.
//
// With a null `bias` it is an RMS norm, which takes the mean to be zero.
DEVICE void normalise_row(Element* output, Element* values, float* inverse_deviation_of_row,
                          const Element* input, float lane_sum, const float* gain,
                          const float* bias, int width, float epsilon) {
    float mean = bias ? across_lanes(lane_sum, Add()) / width : 0.0f;

    // The variance comes from centred values. The mean square less the squared mean would cancel.
    float squares = 0.0f;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(input + column, width - column);
        EACH(i) {
            float centred = value.at[i] - mean;
            if (column + i < width) {
                squares += centred * centred;
            }
        }
    }
    float inverse_deviation = rsqrtf(across_lanes(squares, Add()) / width + epsilon);
    if (lane() == 0) {
        *inverse_deviation_of_row = inverse_deviation;
    }

    EACH_EIGHT_OF_ROW(column, width) {
        int count = width - column;
        Eight value = load(input + column, count);
        Eight gains = load(gain + column, count);
        Eight result = load(bias + column, bias ? count : 0);
        EACH(i) {
            value.at[i] = (value.at[i] - mean) * inverse_deviation;
            result.at[i] += value.at[i] * gains.at[i];
        }
        store(values + column, count, value);
        store(output + column, count, result);
    }
}

// Writes the layer norm of `input`. For the backward pass, it also writes the normalised `values`
// before gain and bias, and one over each row's standard deviation.
KERNEL(layer_norm, THREADS, 4, Element* output, Element* values, float* inverse_deviations,
       const Element* input, const float* gain, const float* bias, int rows, int width,
       float epsilon) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    output += row * width;
    values += row * width;
    input += row * width;

    float lane_sum = 0.0f;
    EACH_STEP_OF_ROW(first, width) {
        Fetched<Element> inputs[ROW_FETCHES];
        EACH_FETCH(f, column, first) {
            inputs[f] = fetch(input + column, width - column);
        }
        EACH_FETCH(f, column, first) {
            Eight value = widen(inputs[f]);
            EACH(i) {
                lane_sum += value.at[i];
            }
        }
    }
    normalise_row(output, values, inverse_deviations + row, input, lane_sum, gain, bias, width,
                  epsilon);
}

// As `layer_norm`, of `residual + dropout(branch + branch_bias)`. `values` holds the branch at the
// start, and `branch_bias` may be null.
KERNEL(add_norm, THREADS, 3 + BF16, Element* output, Element* values, float* inverse_deviations,
       const Element* residual, const float* branch_bias, const float* gain, const float* bias,
       int rows, int width, float epsilon, Dropout dropout) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    output += row * width;
    values += row * width;
    residual += row * width;

    float lane_sum = 0.0f;
    EACH_STEP_OF_ROW(first, width) {
        Fetched<Element> branches[ROW_FETCHES];
        Fetched<Element> residuals[ROW_FETCHES];
        EACH_FETCH(f, column, first) {
            branches[f] = fetch(values + column, width - column);
            residuals[f] = fetch(residual + column, width - column);
        }
        EACH_FETCH(f, column, first) {
            Eight value = widen(branches[f]);
            add_to(value, load(branch_bias + column, branch_bias ? width - column : 0));
            multiply_by(value, mask(dropout, row, column));
            add_to(value, widen(residuals[f]));
            // The mean must be that of the values as they are stored, so they are rounded first.
            Fetched<Element> rounded = narrow<Element>(value);
            put(values + column, width - column, rounded);
            value = widen(rounded);
            EACH(i) {
                lane_sum += value.at[i];
            }
        }
    }
    normalise_row(output, values, inverse_deviations + row, values, lane_sum, gain, bias, width,
                  epsilon);
}
