// Dropout, the residual connection and layer norm. Every matrix is [rows, width].
//
// A warp takes a row. Each lane reads back only what it wrote itself, so no barrier is needed.

// Writes `residual + dropout(branch)`. `residual` may be null.
KERNEL(add_dropped, THREADS, Element* output, const Element* residual, const Element* branch,
       int rows, int width, Dropout dropout) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    EACH_EIGHT_OF_ROW(column, width) {
        Long first = row * width + column;
        int count = width - column;
        Eight value = load(branch + first, count);
        Eight factors = mask(dropout, row, column);
        Eight sum = residual ? load(residual + first, count) : Eight{};
        EACH(i) {
            sum.at[i] += value.at[i] * factors.at[i];
        }
        store(output + first, count, sum);
    }
}

// Normalises the row `input` into `values`, which may be the same row, and writes it with gain and
// bias to `output`. `lane_sum` is the sum of this lane's share of the row.
DEVICE void normalise_row(Element* output, Element* values, float* inverse_deviation_of_row,
                          const Element* input, float lane_sum, const float* gain,
                          const float* bias, int width, float epsilon) {
    float mean = across_lanes(lane_sum, Add()) / width;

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
        Eight result = load(bias + column, count);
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
KERNEL(layer_norm, THREADS, Element* output, Element* values, float* inverse_deviations,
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
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(input + column, width - column);
        EACH(i) {
            lane_sum += value.at[i];
        }
    }
    normalise_row(output, values, inverse_deviations + row, input, lane_sum, gain, bias, width,
                  epsilon);
}

// As `layer_norm`, of `residual + dropout(branch)`. `values` holds the branch at the start.
KERNEL(add_norm, THREADS, Element* output, Element* values, float* inverse_deviations,
       const Element* residual, const float* gain, const float* bias, int rows, int width,
       float epsilon, Dropout dropout) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    output += row * width;
    values += row * width;
    residual += row * width;

    float lane_sum = 0.0f;
    EACH_EIGHT_OF_ROW(column, width) {
        int count = width - column;
        Eight value = load(values + column, count);
        Eight skipped = load(residual + column, count);
        Eight factors = mask(dropout, row, column);
        EACH(i) {
            // The mean must be that of the values as they are stored, so they are rounded first.
            value.at[i] = float(Element(skipped.at[i] + value.at[i] * factors.at[i]));
            lane_sum += value.at[i];
        }
        store(values + column, count, value);
    }
    normalise_row(output, values, inverse_deviations + row, values, lane_sum, gain, bias, width,
                  epsilon);
}

// The backward pass of one row's norm. The norm undoes any shift or scaling of the row, so the
// gradient loses its parts in those two directions, which are `mean` and `slope`.
struct NormBackward {
    const Element* d_output;
    const Element* values;
    const float* gain;
    int width;
    float inverse_deviation;
    float mean;
    float slope;
};

// Sums over a row of the output's gradient and of the normalised values. The whole warp calls it.
DEVICE NormBackward start_norm_backward(const Element* d_output, const Element* values,
                                        const float* gain, int width, float inverse_deviation) {
    float mean = 0.0f;
    float slope = 0.0f;
    EACH_EIGHT_OF_ROW(column, width) {
        int count = width - column;
        Eight gradient = load(d_output + column, count);
        Eight value = load(values + column, count);
        Eight gains = load(gain + column, count);
        EACH(i) {
            mean += gradient.at[i] * gains.at[i];
            slope += gradient.at[i] * gains.at[i] * value.at[i];
        }
    }
    mean = across_lanes(mean, Add()) / width;
    slope = across_lanes(slope, Add()) / width;
    return NormBackward{d_output, values, gain, width, inverse_deviation, mean, slope};
}

// Returns the gradient of the norm's input, for the eight columns from `column` on.
DEVICE Eight norm_input_gradient(const NormBackward& norm, int column) {
    int count = norm.width - column;
    Eight gradient = load(norm.d_output + column, count);
    Eight value = load(norm.values + column, count);
    Eight gains = load(norm.gain + column, count);
    EACH(i) {
        float projected = gradient.at[i] * gains.at[i] - norm.mean - value.at[i] * norm.slope;
        gradient.at[i] = projected * norm.inverse_deviation;
    }
    return gradient;
}

// Turns the `gradient` of the output into that of the input.
KERNEL(layer_norm_backward, THREADS, Element* gradient, const Element* values,
       const float* inverse_deviations, const float* gain, int rows, int width) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    gradient += row * width;
    values += row * width;

    NormBackward norm = start_norm_backward(gradient, values, gain, width, inverse_deviations[row]);
    EACH_EIGHT_OF_ROW(column, width) {
        store(gradient + column, width - column, norm_input_gradient(norm, column));
    }
}

// Turns the `gradient` of the output into that of the residual, and overwrites the normalised
// `values` with that of the branch.
KERNEL(add_norm_backward, THREADS, Element* gradient, Element* values,
       const float* inverse_deviations, const float* gain, int rows, int width, Dropout dropout) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    gradient += row * width;
    values += row * width;

    NormBackward norm = start_norm_backward(gradient, values, gain, width, inverse_deviations[row]);
    EACH_EIGHT_OF_ROW(column, width) {
        Eight d_residual = norm_input_gradient(norm, column);
        Eight factors = mask(dropout, row, column);
        Eight d_branch;
        EACH(i) {
            d_branch.at[i] = d_residual.at[i] * factors.at[i];
        }
        store(gradient + column, width - column, d_residual);
        store(values + column, width - column, d_branch);
    }
}
