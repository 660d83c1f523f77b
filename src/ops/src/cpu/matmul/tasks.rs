//! Shares a matmul among threads. Each task owns a rectangle of the output, and its whole sums.

use super::Matmul;
use super::blocks::Task;
use crate::cpu::Cpu;
use crate::cpu::kernel::STRIP;
use crate::cpu::view::ViewMut;

/// The most rows of a task. Their block of the left operand then stays in the L2 cache, beside the
/// block of the right operand.
const MAX_TASK_ROWS: usize = 192;
/// A task with fewer rows than this is not cut into two by rows.
const MIN_ROWS_TO_HALVE: usize = 4 * STRIP;

impl Matmul<'_> {
    /// Computes the matmul into `output`, which is `[rows, columns]`.
    pub fn write(self, cpu: &Cpu, output: ViewMut) {
        self.write_with_sums(cpu, output, &mut []);
    }

    /// Computes a transposed matmul, and adds the sum of each column of `left` to `sums`.
    ///
    /// That is the gradient of a bias. It costs little here, where `left` is read anyway.
    pub fn write_with_sums(self, cpu: &Cpu, output: ViewMut, sums: &mut [f32]) {
        let layout = self.right.layout;
        assert!(self.first_column + output.columns() <= layout.columns);
        let threads = &cpu.threads;
        let shape = TaskShape::choose(&output, layout.kernel.panel, threads.count());
        let row_tasks = output.rows().div_ceil(shape.rows);
        let column_tasks = output.columns().div_ceil(shape.columns);

        let by_rows = |part, first, middle| Part::split_rows(part, (middle - first) * shape.rows);
        let by_columns =
            |part, first, middle| Part::split_columns(part, (middle - first) * shape.columns);
        let run_task = |row_task: usize, column_task: usize, part: Part| {
            let task = Task {
                matmul: self,
                first_row: row_task * shape.rows,
                first_column: self.first_column + column_task * shape.columns,
            };
            task.run(cpu.path, part.output, part.sums);
        };
        let run_row_of_tasks = |row_task: usize, part| {
            let work = |column_task, part| run_task(row_task, column_task, part);
            threads.divide(0..column_tasks, part, &by_columns, &work);
        };
        let whole = Part { output, sums };
        threads.divide(0..row_tasks, whole, &by_rows, &run_row_of_tasks);
    }
}

/// The size of a task's rectangle, in whole strips of rows and whole panels of columns.
struct TaskShape {
    rows: usize,
    columns: usize,
}

impl TaskShape {
    /// Halves the longer side until every thread has work.
    ///
    /// A task reads the operands of all its rows and columns, so squarish tasks read the least.
    fn choose(output: &ViewMut, panel: usize, threads: usize) -> Self {
        let mut row_tasks = output.rows().div_ceil(MAX_TASK_ROWS);
        let mut column_tasks = 1;
        if threads > 1 && row_tasks > threads {
            row_tasks = row_tasks.next_multiple_of(threads);
        }
        while leaves_threads_idle(row_tasks * column_tasks, threads) {
            let rows = output.rows() / row_tasks;
            let columns = output.columns() / column_tasks;
            let can_halve_rows = rows >= MIN_ROWS_TO_HALVE;
            let can_halve_columns = columns >= 2 * panel;
            if can_halve_columns && (columns > 2 * rows || !can_halve_rows) {
                column_tasks *= 2;
            } else if can_halve_rows {
                row_tasks *= 2;
            } else {
                break;
            }
        }
        Self {
            rows: output.rows().div_ceil(row_tasks).next_multiple_of(STRIP),
            columns: output
                .columns()
                .div_ceil(column_tasks)
                .next_multiple_of(panel),
        }
    }
}

/// Returns whether some threads would get no task, or all but one would wait for a last task.
fn leaves_threads_idle(tasks: usize, threads: usize) -> bool {
    threads > 1 && (tasks < threads || tasks == threads + 1)
}

/// The share of the results that belongs to some tasks.
struct Part<'a> {
    output: ViewMut<'a>,
    /// One sum for each row. It is empty if none are wanted, or the part is not at the left edge.
    sums: &'a mut [f32],
}

impl Part<'_> {
    fn split_rows(self, at: usize) -> (Self, Self) {
        let (upper_output, lower_output) = self.output.split_rows(at);
        let (upper_sums, lower_sums) = self.sums.split_at_mut(at.min(self.sums.len()));
        let upper = Self {
            output: upper_output,
            sums: upper_sums,
        };
        let lower = Self {
            output: lower_output,
            sums: lower_sums,
        };
        (upper, lower)
    }

    fn split_columns(self, at: usize) -> (Self, Self) {
        let (left_output, right_output) = self.output.split_columns(at);
        let left = Self {
            output: left_output,
            sums: self.sums,
        };
        let right = Self {
            output: right_output,
            sums: &mut [],
        };
        (left, right)
    }
}
