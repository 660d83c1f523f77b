// How the kernels that work value by value share a matrix of [rows, width].
//
// A block takes a *patch* of 32 rows and 256 columns. Each warp has four of those rows, and each
// lane eight of the columns. So a thread has four loads of each operand in flight, and can sum its
// columns for the gradient of a bias on the way.

constexpr int WARP_ROWS = 4;
// These must equal their namesakes in `launch.rs`.
constexpr int PATCH_ROWS = WARPS * WARP_ROWS;
constexpr int PATCH_COLUMNS = 8 * WARP_SIZE;

// A loop over the rows of a warp. It is unrolled, so that their values stay in registers.
#define EACH_ROW(r) _Pragma("unroll") for (int r = 0; r < WARP_ROWS; r++)

// This thread's part of a patch: eight columns of four rows, which are numbered from 0.
struct Patch {
    int rows;
    int width;
    int first_column;

    // Returns the first of this thread's columns.
    DEVICE int column() const { return first_column + 8 * lane(); }

    // Returns a row's index in the matrix. It may lie beyond the last.
    DEVICE int row(int r) const { return blockIdx.x * PATCH_ROWS + warp() * WARP_ROWS + r; }

    // Returns a row's index, or the last row's. It serves to read what belongs to a whole row.
    DEVICE int clamped_row(int r) const { return min(row(r), rows - 1); }

    DEVICE Long offset(int r) const { return Long(row(r)) * width + column(); }

    // Returns how many values the row has from this thread's first on. Outside the matrix that is
    // not positive, so `fetch` gives zeros there and `store` writes nothing.
    DEVICE int count(int r) const { return row(r) < rows ? width - column() : 0; }

    // Starts the loads of this thread's values of a matrix. A null matrix gives zeros.
    DEVICE void fetch_rows(Fetched<Element> (&values)[WARP_ROWS], const Element* matrix) const {
        EACH_ROW(r) {
            values[r] = fetch(matrix + offset(r), matrix ? count(r) : 0);
        }
    }

    // Reads this thread's columns of a vector of [width]. A null vector gives zeros.
    DEVICE Eight load_columns(const float* vector) const {
        return load(vector + column(), vector ? width - column() : 0);
    }

    // Adds up the threads' `sums`, and writes them to this block's row of `partial_sums`, which is
    // [rows / PATCH_ROWS, width]. `add_column_sums` finishes them. The whole block must call it.
    DEVICE void write_column_sums(float* partial_sums, const Eight& sums) const {
        float total = across_warps(sums);
        int own_column = first_column + int(threadIdx.x);
        if (own_column < width) {
            partial_sums[Long(blockIdx.x) * width + own_column] = total;
        }
    }
};

// Returns the block's patch, in a grid of (rows / PATCH_ROWS, width / PATCH_COLUMNS).
DEVICE Patch patch_of_block(int rows, int width) {
    return {rows, width, int(blockIdx.y) * PATCH_COLUMNS};
}
