//! Writes CTranslate2's `model.bin`, in its binary version 6, for revision 7 of its Transformer.

use std::collections::BTreeMap;
use std::io::{self, Write};

const BINARY_VERSION: usize = 6;
const SPEC_NAME: &str = "TransformerSpec";
const SPEC_REVISION: usize = 7;

// CTranslate2's ids of data types.
const FLOAT32: u8 = 0;
const INT8: u8 = 1;
const INT16: u8 = 2;
const INT32: u8 = 3;

/// A named entry of the file, which is either a tensor or an option of the model.
pub enum Variable {
    Tensor {
        shape: Vec<usize>,
        values: Vec<f32>,
    },
    Flag(bool),
    /// The number of one of the choices of an option.
    Choice(u8),
    Count(i16),
    Size(i32),
    Factor(f32),
}

/// A second name for a variable, by which tied weights are stored once.
pub struct Alias {
    pub name: &'static str,
    pub variable: &'static str,
}

/// Writes a whole file, and flushes it.
pub fn write(
    file: &mut impl Write,
    variables: &BTreeMap<String, Variable>,
    aliases: &[Alias],
) -> io::Result<()> {
    write_number(file, BINARY_VERSION)?;
    write_string(file, SPEC_NAME)?;
    write_number(file, SPEC_REVISION)?;
    write_number(file, variables.len())?;
    for (name, variable) in variables {
        write_string(file, name)?;
        match variable {
            Variable::Tensor { shape, values } => {
                write_data(file, shape, FLOAT32, bytemuck::cast_slice(values))?;
            }
            Variable::Flag(flag) => write_data(file, &[], INT8, &[u8::from(*flag)])?,
            Variable::Choice(number) => write_data(file, &[], INT8, &[*number])?,
            Variable::Size(size) => write_data(file, &[], INT32, &size.to_le_bytes())?,
            Variable::Factor(factor) => write_data(file, &[], FLOAT32, &factor.to_le_bytes())?,
            Variable::Count(count) => write_data(file, &[], INT16, &count.to_le_bytes())?,
        }
    }
    write_number(file, aliases.len())?;
    for alias in aliases {
        write_string(file, alias.name)?;
        write_string(file, alias.variable)?;
    }
    file.flush()
}

fn write_data(file: &mut impl Write, shape: &[usize], type_id: u8, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&[shape.len() as u8])?;
    for &size in shape {
        write_number(file, size)?;
    }
    file.write_all(&[type_id])?;
    write_number(file, bytes.len())?;
    file.write_all(bytes)
}

fn write_number(file: &mut impl Write, number: usize) -> io::Result<()> {
    file.write_all(&(number as u32).to_le_bytes())
}

/// A string ends in a zero byte, which its length counts.
fn write_string(file: &mut impl Write, text: &str) -> io::Result<()> {
    let length = text.len() as u16 + 1;
    file.write_all(&length.to_le_bytes())?;
    file.write_all(text.as_bytes())?;
    file.write_all(&[0])
}
