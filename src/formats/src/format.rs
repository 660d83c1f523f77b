//! The formats of corpus files.

/// The format of a file, once it is unpacked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The sentences of one side, as lines or as SGML.
    Text,
    /// TSV or CSV, with this delimiter.
    Delimited(u8),
    /// JSON Lines or a JSON array.
    Json,
    Parquet,
    Xlsx,
    Tmx,
    Xliff,
    WmtXml,
    Treebank,
    /// No corpus format. The text says what the file is instead, such as "a PDF".
    Unsupported(&'static str),
}

impl Format {
    pub const TSV: Self = Self::Delimited(b'\t');

    /// Returns what messages call the format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::TSV => "TSV",
            Self::Delimited(_) => "CSV",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
            Self::Xlsx => "XLSX",
            Self::Tmx => "TMX",
            Self::Xliff => "XLIFF",
            Self::WmtXml => "WMT XML",
            Self::Treebank => "treebank",
            Self::Unsupported(description) => description,
        }
    }

    pub fn is_supported(self) -> bool {
        !matches!(self, Self::Unsupported(_))
    }
}
