// Dropout, residual and layer norm. A warp takes a row, and each lane rereads only what it wrote itself.

// `residual` may be null.
KERNEL(add_dropped, THREADS, Element* output, const Element* residual, const Element* branch, int rows, int width,
       Dropout dropout) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    EACH_EIGHT_OF_ROW(column, width) {
        Long at = row * width + column;
        Eight value = load(branch + at, width - column), factors = mask(dropout, row, column);
        Eight sum = residual ? load(residual + at, width - column) : Eight{};
        EACH(i) sum.at[i] += value.at[i] * factors.at[i];
        store(output + at, width - column, sum);
    }
}

// `values` comes as the branch, and leaves normalised, before gain and bias. Matrices are [rows, width].
KERNEL(add_norm, THREADS, Element* output, Element* values, float* inverse_deviations, const Element* residual,
       const float* gain, const float* bias, int rows, int width, float epsilon, Dropout dropout) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    output += row * width, values += row * width, residual += row * width;

    float sum = 0.0f, squares = 0.0f;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(values + column, width - column), skipped = load(residual + column, width - column);
        Eight factors = mask(dropout, row, column);
        EACH(i) sum += value.at[i] = float(Element(skipped.at[i] + value.at[i] * factors.at[i]));
        store(values + column, width - column, value);
    }
    // From centred values: the mean of squares less the squared mean would cancel.
    float mean = across_lanes(sum, Add()) / width;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(values + column, width - column);
        EACH(i) if (column + i < width) squares += (value.at[i] - mean) * (value.at[i] - mean);
    }
    float inverse_deviation = rsqrtf(across_lanes(squares, Add()) / width + epsilon);
    if (lane() == 0) inverse_deviations[row] = inverse_deviation;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(values + column, width - column);
        Eight gains = load(gain + column, width - column), result = load(bias + column, width - column);
        EACH(i) {
            value.at[i] = (value.at[i] - mean) * inverse_deviation;
            result.at[i] += value.at[i] * gains.at[i];
        }
        store(values + column, width - column, value);
        store(output + column, width - column, result);
    }
}

// In place: `gradient` becomes the residual's, and the normalised `values` become the branch's.
KERNEL(add_norm_backward, THREADS, Element* gradient, Element* values, const float* inverse_deviations,
       const float* gain, int rows, int width, Dropout dropout) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    gradient += row * width, values += row * width;

    float mean = 0.0f, slope = 0.0f;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight change = load(gradient + column, width - column), value = load(values + column, width - column);
        Eight gains = load(gain + column, width - column);
        EACH(i) {
            mean += change.at[i] * gains.at[i];
            slope += change.at[i] * gains.at[i] * value.at[i];
        }
    }
    mean = across_lanes(mean, Add()) / width;
    slope = across_lanes(slope, Add()) / width;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight change = load(gradient + column, width - column), value = load(values + column, width - column);
        Eight gains = load(gain + column, width - column), factors = mask(dropout, row, column);
        EACH(i) {
            change.at[i] = (change.at[i] * gains.at[i] - mean - value.at[i] * slope) * inverse_deviations[row];
            value.at[i] = change.at[i] * factors.at[i];
        }
        store(gradient + column, width - column, change);
        store(values + column, width - column, value);
    }
}
