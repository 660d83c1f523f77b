//! Writes sentence pairs in each format, for tests to read back.

use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use quick_xml::escape::escape;
use serde_json::{Value, json};

use super::containers::zip;

/// An English sentence and its German translation.
pub type Pair = [String; 2];
type Writer = fn(&[Pair]) -> Vec<u8>;

/// The name and the writer of each format that is text and holds both sides.
pub const TEXT_FORMATS: &[(&str, Writer)] = &[
    ("tsv", tsv),
    ("csv", csv),
    ("semicolons", csv_with_title_and_semicolons),
    ("jsonl", json_lines),
    ("json", json_array),
    ("tmx", tmx),
    ("xliff", xliff),
    ("wmt", wmt_xml),
];

/// The name and the writer of each binary format.
pub const BINARY_FORMATS: &[(&str, Writer)] = &[
    ("parquet", flat_parquet),
    ("parquet struct", nested_parquet),
    ("xlsx", one_sheet),
];

pub fn tsv(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("en\tde\n");
    for [en, de] in pairs {
        text += &format!("{}\t{}\n", quote(en), quote(de));
    }
    text.into()
}

fn csv(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("id,German,English\n");
    for [en, de] in pairs {
        text += &format!("7,{},{}\n", quote(de), quote(en));
    }
    text.into()
}

fn csv_with_title_and_semicolons(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("Title;\n\nen-GB;DE\n");
    for [en, de] in pairs {
        text += &format!("{};{}\n;\n", quote(en), quote(de));
    }
    text.into()
}

/// Encloses a cell in quotes where Excel would.
fn quote(cell: &str) -> String {
    if cell.contains(['"', ',', ';', '\t']) {
        format!("\"{}\"", cell.replace('"', "\"\""))
    } else {
        cell.to_owned()
    }
}

fn json_lines(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::new();
    for [en, de] in pairs {
        text += &format!("{}\n", json!({"translation": {"de": de, "en": en}}));
    }
    text.into()
}

fn json_array(pairs: &[Pair]) -> Vec<u8> {
    let objects = pairs.iter().map(|[en, de]| json!({"en": en, "de": de}));
    format!("{:#}", objects.collect::<Value>()).into()
}

fn tmx(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("<?xml version='1.0'?>\n<tmx><body>\n");
    for [en, de] in pairs {
        let german = format!("<tuv xml:lang='DE-de'><seg>{}</seg></tuv>", escape(de));
        let english = format!("<tuv xml:lang='en'><seg>{}</seg></tuv>", escape(en));
        text += &format!("<tu>{german}{english}</tu>\n");
    }
    text += "</body></tmx>";
    text.into()
}

fn xliff(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("<xliff><file source-language='en' target-language='de'>\n");
    for [en, de] in pairs {
        let source = format!("<source>{}</source>", escape(en));
        let target = format!("<target>{}</target>", escape(de));
        text += &format!("<trans-unit>{source}{target}</trans-unit>\n");
    }
    text += "</file></xliff>";
    text.into()
}

fn wmt_xml(pairs: &[Pair]) -> Vec<u8> {
    let mut text = String::from("<dataset>\n");
    for [en, de] in pairs {
        let source = format!(
            "<src lang='en'><p><seg id='1'>{}</seg></p></src>",
            escape(en)
        );
        let reference = format!(
            "<ref lang='de'><p><seg id='1'>{}</seg></p></ref>",
            escape(de)
        );
        text += &format!("<doc>{source}{reference}</doc>\n");
    }
    text += "</dataset>";
    text.into()
}

fn flat_parquet(pairs: &[Pair]) -> Vec<u8> {
    let fields = "optional binary de (UTF8); required binary en (UTF8);";
    parquet(fields, pairs, [1, 0])
}

fn nested_parquet(pairs: &[Pair]) -> Vec<u8> {
    let fields =
        "optional group translation { optional binary de (UTF8); optional binary en (UTF8); }";
    parquet(fields, pairs, [2, 2])
}

/// Writes row groups of three pairs. Both `fields` and their definition `levels` have German first.
fn parquet(fields: &str, pairs: &[Pair], levels: [i16; 2]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message table {{ {fields} }}")).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    for pairs in pairs.chunks(3) {
        let mut group = file.next_row_group().unwrap();
        for (side, level) in [1, 0].into_iter().zip(levels) {
            let texts = pairs.iter().map(|pair| pair[side].as_str());
            let values: Vec<_> = texts.map(ByteArray::from).collect();
            let levels = vec![level; pairs.len()];
            let mut column = group.next_column().unwrap().unwrap();
            let writer = column.typed::<ByteArrayType>();
            writer.write_batch(&values, Some(&levels), None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn one_sheet(pairs: &[Pair]) -> Vec<u8> {
    let mut rows = vec![["English", "Deutsch"]];
    rows.extend(pairs.iter().map(|[en, de]| [en.as_str(), de.as_str()]));
    xlsx(&[("Pairs", &rows)])
}

const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// Writes the smallest workbook that has the given sheets, each a name and rows of two cells.
pub fn xlsx(sheets: &[(&str, &[[&str; 2]])]) -> Vec<u8> {
    let mut files = Vec::new();
    let mut sheet_list = String::new();
    let mut sheet_links = String::new();
    for (number, (name, rows)) in (1..).zip(sheets) {
        let id = format!("s{number}");
        let path = format!("worksheets/{number}.xml");
        sheet_list += &format!("<sheet name='{name}' sheetId='{number}' r:id='{id}'/>");
        sheet_links += &relationship(&id, "worksheet", &path);
        files.push((format!("xl/{path}"), worksheet(rows)));
    }
    let workbook_link = relationship("w", "officeDocument", "xl/workbook.xml");
    let workbook =
        format!("<workbook xmlns:r='{RELATIONSHIPS}'><sheets>{sheet_list}</sheets></workbook>");
    let package_links = format!("<Relationships>{workbook_link}</Relationships>");
    let workbook_links = format!("<Relationships>{sheet_links}</Relationships>");

    let mut members: Vec<(&str, &[u8])> = Vec::new();
    for (path, text) in &files {
        members.push((path, text.as_bytes()));
    }
    members.push(("[Content_Types].xml", b"<Types/>"));
    members.push(("_rels/.rels", package_links.as_bytes()));
    members.push(("xl/workbook.xml", workbook.as_bytes()));
    members.push(("xl/_rels/workbook.xml.rels", workbook_links.as_bytes()));
    zip(&members)
}

fn relationship(id: &str, kind: &str, target: &str) -> String {
    format!("<Relationship Id='{id}' Type='{RELATIONSHIPS}/{kind}' Target='{target}'/>")
}

fn worksheet(rows: &[[&str; 2]]) -> String {
    let mut text = String::from("<worksheet><sheetData>");
    for row in rows {
        text += "<row>";
        for cell in row {
            let cell = escape(*cell);
            text += &format!("<c t='inlineStr'><is><t xml:space='preserve'>{cell}</t></is></c>");
        }
        text += "</row>";
    }
    text + "</sheetData></worksheet>"
}

/// Returns a UTF-8 file as other editors would save it: in UTF-16 with and without a BOM, in
/// Windows-1252, with CR line ends, and with a BOM and CRLF.
pub fn resaved(bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = str::from_utf8(bytes).unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(text).0.into(),
        text.replace('\n', "\r").into(),
        windows.into(),
    ]
}
