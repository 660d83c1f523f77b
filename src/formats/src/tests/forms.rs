//! Writes pairs in each format and container.

use std::io::{Cursor, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use quick_xml::escape::escape;
use serde_json::json;

pub type Pair = [String; 2];
type Packer = fn(&[u8]) -> Vec<u8>;
pub type Writer = fn(&[Pair]) -> Vec<u8>;

pub const TEXTS: &[(&str, Writer)] = &[
    ("tsv", |pairs| {
        each(
            pairs,
            "en\tde\n",
            |[en, de]| format!("{}\t{}\n", quoted(en), quoted(de)),
            "",
        )
    }),
    ("csv", |pairs| {
        each(
            pairs,
            "id,German,English\n",
            |[en, de]| format!("7,{},{}\n", quoted(de), quoted(en)),
            "",
        )
    }),
    ("semicolons", |pairs| {
        each(
            pairs,
            "Title;\n\nen-GB;DE\n",
            |[en, de]| format!("{};{}\n;\n", quoted(en), quoted(de)),
            "",
        )
    }),
    ("jsonl", |pairs| {
        each(
            pairs,
            "",
            |[en, de]| format!("{}\n", json!({"translation": {"de": de, "en": en}})),
            "",
        )
    }),
    ("json", |pairs| {
        format!(
            "{:#}",
            pairs
                .iter()
                .map(|[en, de]| json!({"en": en, "de": de}))
                .collect::<serde_json::Value>()
        )
        .into()
    }),
    ("tmx", |pairs| {
        let variant = |language: &str, text: &str| {
            format!(
                "<tuv xml:lang='{language}'><seg>{}</seg></tuv>",
                escape(text)
            )
        };
        each(
            pairs,
            "<?xml version='1.0'?>\n<tmx><body>\n",
            |[en, de]| format!("<tu>{}{}</tu>\n", variant("DE-de", de), variant("en", en)),
            "</body></tmx>",
        )
    }),
    ("xliff", |pairs| {
        let unit = |[en, de]: &Pair| {
            format!(
                "<trans-unit><source>{}</source><target>{}</target></trans-unit>\n",
                escape(en),
                escape(de)
            )
        };
        each(
            pairs,
            "<xliff><file source-language='en' target-language='de'>\n",
            unit,
            "</file></xliff>",
        )
    }),
    ("wmt", |pairs| {
        let side = |tag: &str, language: &str, text: &str| {
            format!(
                "<{tag} lang='{language}'><p><seg id='1'>{}</seg></p></{tag}>",
                escape(text)
            )
        };
        each(
            pairs,
            "<dataset>\n",
            |[en, de]| {
                format!(
                    "<doc>{}{}</doc>\n",
                    side("src", "en", en),
                    side("ref", "de", de)
                )
            },
            "</dataset>",
        )
    }),
];

pub const BINARIES: &[(&str, Writer)] = &[
    ("parquet", |pairs| {
        parquet(
            "optional binary de (UTF8); required binary en (UTF8);",
            pairs,
            [1, 0],
        )
    }),
    ("parquet struct", |pairs| {
        parquet(
            "optional group translation { optional binary de (UTF8); optional binary en (UTF8); }",
            pairs,
            [2, 2],
        )
    }),
    ("xlsx", |pairs| {
        xlsx(&[(
            "Pairs",
            &[&[["English", "Deutsch"].map(str::to_owned)], pairs].concat(),
        )])
    }),
];

pub const CONTAINERS: &[Packer] = &[
    gzip,
    |bytes| {
        packed(
            bzip2::write::BzEncoder::new(Vec::new(), Default::default()),
            bytes,
        )
        .finish()
        .unwrap()
    },
    |bytes| {
        packed(
            lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap(),
            bytes,
        )
        .finish()
        .unwrap()
    },
    |bytes| zstd::encode_all(bytes, 1).unwrap(),
    |bytes| {
        zip(&[
            ("__MACOSX/in/._x", b"\0\x05\x16\x07"),
            ("in/x", bytes),
            ("README", b"a\tb\n"),
        ])
    },
    |bytes| tar(&[("in/._x", b"\0\x05\x16\x07"), ("in/x", bytes)]),
];

fn each(pairs: &[Pair], start: &str, row: impl Fn(&Pair) -> String, end: &str) -> Vec<u8> {
    format!("{start}{}{end}", pairs.iter().map(row).collect::<String>()).into()
}

fn quoted(text: &str) -> String {
    if text.contains(['"', ',', ';', '\t']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.to_owned()
    }
}

fn packed<W: Write>(mut writer: W, bytes: &[u8]) -> W {
    writer.write_all(bytes).unwrap();
    writer
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    packed(
        flate2::write::GzEncoder::new(Vec::new(), Default::default()),
        bytes,
    )
    .finish()
    .unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        // Set by hand, since the library refuses `..`.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

/// `fields` has the target first, and `levels` says how deeply each is optional.
fn parquet(fields: &str, pairs: &[Pair], levels: [i16; 2]) -> Vec<u8> {
    let schema =
        parquet::schema::parser::parse_message_type(&format!("message table {{ {fields} }}"))
            .unwrap();
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    for pairs in pairs.chunks(3) {
        let mut group = file.next_row_group().unwrap();
        for (side, level) in [1, 0].into_iter().zip(levels) {
            let values: Vec<_> = pairs
                .iter()
                .map(|pair| ByteArray::from(pair[side].as_str()))
                .collect();
            let mut column = group.next_column().unwrap().unwrap();
            column
                .typed::<ByteArrayType>()
                .write_batch(&values, Some(&vec![level; pairs.len()]), None)
                .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

pub fn xlsx(sheets: &[(&str, &[Pair])]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: &str, kind: &str, to: &str| {
        format!("<Relationship Id='{id}' Type='{KINDS}/{kind}' Target='{to}'/>")
    };
    let (mut listed, mut links, mut files) = (String::new(), String::new(), Vec::new());
    for (number, (name, pairs)) in (1..).zip(sheets) {
        let cell = |text: &String| {
            format!(
                "<c t='inlineStr'><is><t xml:space='preserve'>{}</t></is></c>",
                escape(text)
            )
        };
        let rows = each(
            pairs,
            "<worksheet><sheetData>",
            |pair| format!("<row>{}</row>", pair.each_ref().map(cell).concat()),
            "</sheetData></worksheet>",
        );
        listed += &format!("<sheet name='{name}' sheetId='{number}' r:id='s{number}'/>");
        links += &link(
            &format!("s{number}"),
            "worksheet",
            &format!("worksheets/{number}.xml"),
        );
        files.push((format!("xl/worksheets/{number}.xml"), rows));
    }
    let fixed = [
        ("[Content_Types].xml", "<Types/>".to_owned()),
        (
            "_rels/.rels",
            format!(
                "<Relationships>{}</Relationships>",
                link("w", "officeDocument", "xl/workbook.xml")
            ),
        ),
        (
            "xl/workbook.xml",
            format!("<workbook xmlns:r='{KINDS}'><sheets>{listed}</sheets></workbook>"),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            format!("<Relationships>{links}</Relationships>"),
        ),
    ];
    files.extend(fixed.map(|(name, text)| (name.to_owned(), text.into())));
    zip(&files
        .iter()
        .map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
        .collect::<Vec<_>>())
}

/// UTF-8 with a BOM, CRLF, CR, UTF-16 with and without a BOM, and Windows-1252.
pub fn resaved(bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = str::from_utf8(bytes).unwrap();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(text).0.into(),
        text.replace('\n', "\r").into(),
        marked.into(),
    ]
}
