//! Packs weight matrices for the forward pass, once after each update.

use super::layout::{Layout, Operand};
use crate::ParameterRange;
use crate::cpu::kernel::transpose;
use crate::cpu::memory::{Buffer, with_scratch};
use crate::cpu::path::vectorised;
use crate::cpu::view::{View, ViewMut};
use crate::cpu::{Cpu, Precision, words};

/// A weight matrix `[outputs, inputs]`, transposed and packed as the operand `[inputs, outputs]`.
pub struct PackedWeight {
    /// Where the unpacked weight lies among the parameters.
    source: ParameterRange,
    layout: Layout,
    words: Buffer,
    /// In int8, the size of each output's step. Otherwise it is empty.
    steps: Vec<f32>,
    /// In int8, the sum of each output's bytes. Otherwise it is empty.
    byte_sums: Vec<f32>,
}

impl PackedWeight {
    /// Makes room for the weight at `source`, for [`Self::fill`] to write to.
    pub(in crate::cpu) fn empty(cpu: &Cpu, source: ParameterRange) -> Self {
        let outputs = source.rows;
        let inputs = source.columns;
        let layout = Layout::new(cpu, cpu.precision, inputs, outputs);
        let quantised_outputs = if cpu.precision == Precision::Int8 {
            outputs.next_multiple_of(layout.kernel.panel)
        } else {
            0
        };
        Self {
            source,
            layout,
            words: Buffer::zeros(layout.total_words()),
            steps: vec![0.0; quantised_outputs],
            byte_sums: vec![0.0; quantised_outputs],
        }
    }

    /// Returns the weight as a matmul's right operand.
    pub(in crate::cpu) fn operand(&self) -> Operand<'_> {
        Operand {
            layout: self.layout,
            words: &self.words,
            row_stride: None,
            steps_and_sums: [&self.steps, &self.byte_sums],
        }
    }

    /// Returns a copy that has only some of the weight's `outputs`. It cannot be filled again.
    pub(in crate::cpu) fn gather(&self, outputs: &[u32]) -> Self {
        let layout = Layout {
            columns: outputs.len(),
            ..self.layout
        };
        let width = layout.kernel.panel;
        let mut words = Buffer::zeros(layout.total_words());
        for (block, from) in self.words.chunks(self.layout.block_words()).enumerate() {
            let to = &mut words[block * layout.block_words()..];
            let panels = to.chunks_mut(layout.panel_words());
            for (panel, outputs) in panels.zip(outputs.chunks(width)) {
                gather_panel(layout, from, outputs, panel);
            }
        }
        // Only int8 has steps and sums.
        let pick = |values: &[f32]| -> Vec<f32> {
            let picked = outputs.iter().map(|&output| values.get(output as usize));
            picked.flatten().copied().collect()
        };
        Self {
            source: self.source,
            layout,
            words,
            steps: pick(&self.steps),
            byte_sums: pick(&self.byte_sums),
        }
    }

    /// Packs the weight's current values. `parameters` is the buffer of all parameters.
    pub(in crate::cpu) fn fill(&mut self, cpu: &Cpu, parameters: &[f32]) {
        let weight = View::new(&parameters[self.source.range()], self.source.columns);
        match self.layout.precision {
            Precision::F32 | Precision::Bf16 => self.fill_floats(cpu, weight),
            Precision::Int8 => self.fill_bytes(cpu, weight),
        }
    }

    /// Each task packs the same panel of every block.
    fn fill_floats(&mut self, cpu: &Cpu, weight: View) {
        let layout = self.layout;
        let panel_words = layout.panel_words();
        let pack_panels = |first_word: usize, mut panel_by_block: ViewMut| {
            let rows = rows_of_panel(weight, layout, first_word / panel_words);
            for (block, inputs) in layout.blocks().enumerate() {
                let part = rows.block(0..rows.rows, inputs);
                pack_float_panel(cpu, layout, part, panel_by_block.row(block));
            }
        };
        let blocks = ViewMut::new(&mut self.words, layout.block_words());
        cpu.threads.by_columns(blocks, panel_words, pack_panels);
    }

    /// In int8 there is one block. Each task quantises one panel of it.
    fn fill_bytes(&mut self, cpu: &Cpu, weight: View) {
        let layout = self.layout;
        let limit = layout.kernel.weight_limit;
        let by_panel = [
            ViewMut::new(&mut self.words, layout.panel_words()),
            ViewMut::new(&mut self.steps, layout.kernel.panel),
            ViewMut::new(&mut self.byte_sums, layout.kernel.panel),
        ];
        cpu.threads.by_rows(by_panel, 1, |index, views| {
            let [mut panel, mut steps, mut byte_sums] = views;
            let rows = rows_of_panel(weight, layout, index);
            let depth = layout.block_depth;
            with_scratch(rows.rows * depth, |scratch| {
                for (output, converted) in scratch.chunks_mut(depth).enumerate() {
                    let scale = vectorised!(cpu.path, |simd| {
                        words::quantise_weights(simd, rows.row(output), limit, converted)
                    });
                    steps.row(0)[output] = scale.step;
                    byte_sums.row(0)[output] = scale.byte_sum;
                }
                transpose_into_panel(cpu, layout, View::new(scratch, depth), panel.row(0));
            });
        });
    }
}

/// Fills a `panel` with the columns of a packed `block` that belong to the `outputs`.
fn gather_panel(layout: Layout, block: &[f32], outputs: &[u32], panel: &mut [f32]) {
    let width = layout.kernel.panel;
    for (column, &output) in outputs.iter().enumerate() {
        let output = output as usize;
        let start = output / width * layout.panel_words() + output % width;
        let from = block[start..].iter().step_by(width);
        for (word, value) in panel[column..].iter_mut().step_by(width).zip(from) {
            *word = *value;
        }
    }
}

/// Returns the rows of the weight that become the columns of one panel.
fn rows_of_panel(weight: View<'_>, layout: Layout, panel: usize) -> View<'_> {
    let start = panel * layout.kernel.panel;
    let end = weight.rows.min(start + layout.kernel.panel);
    weight.rows(start..end)
}

/// Packs `from`, which is `[the panel's outputs, the block's inputs]`, as f32 or bf16.
fn pack_float_panel(cpu: &Cpu, layout: Layout, from: View, panel: &mut [f32]) {
    if layout.precision == Precision::F32 {
        transpose_into_panel(cpu, layout, from, panel);
    } else {
        let depth = from.columns.div_ceil(2);
        with_scratch(from.rows * depth, |scratch| {
            vectorised!(cpu.path, |_| words::bf16_rows(
                cpu.path, from, scratch, depth
            ));
            transpose_into_panel(cpu, layout, View::new(scratch, depth), panel);
        });
    }
}

/// Writes the words `[outputs, depth]` to `panel` as `[depth, the panel's width]`.
fn transpose_into_panel(cpu: &Cpu, layout: Layout, from: View, panel: &mut [f32]) {
    let width = layout.kernel.panel;
    let panel = ViewMut::new(&mut panel[..from.columns * width], width);
    transpose(cpu.path, from, panel);
}
