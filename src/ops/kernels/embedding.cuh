// A warp takes a token. `output` is [rows, width].
KERNEL(embed, THREADS, Element* output, const float* table, const float* sinusoids, const unsigned* ids, int rows,
       int width, float scale, Dropout dropout) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight word = load(table + Long(ids[row]) * width + column, width - column);
        Eight position = load(sinusoids + Long(dropout.positions[row]) * width + column, width - column);
        Eight factors = mask(dropout, row, column);
        EACH(i) word.at[i] = (word.at[i] * scale + position.at[i]) * factors.at[i];
        store(output + row * width + column, width - column, word);
    }
}

// A block owns 256 columns of one word. `order` lists the rows by word, and `starts` says where each word's begin.
KERNEL(embed_backward, THREADS, float* d_table, const Element* d_output, const unsigned* ids, const int* starts,
       const unsigned* order, int width, float scale, Dropout dropout) {
    int first = blockIdx.y * THREADS, column = first + 8 * lane();
    Eight sums = {};
    for (int at = starts[blockIdx.x] + warp(); at < starts[blockIdx.x + 1]; at += WARPS) {
        Long row = order[at];
        Eight change = load(d_output + row * width + column, width - column), factors = mask(dropout, row, column);
        EACH(i) sums.at[i] += change.at[i] * factors.at[i];
    }
    float total = across_warps(sums);
    Long word = ids[order[starts[blockIdx.x]]];
    if (first + int(threadIdx.x) < width) d_table[word * width + first + threadIdx.x] += total * scale;
}
