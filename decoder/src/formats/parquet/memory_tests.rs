//! Small files that decode to much.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, ListArray, RecordBatch, StringArray};
use blobsluice_model::Result;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::codec::Unpacker;
use super::file::Ranged;
use super::footer;
use super::steps::Opened;
use crate::input::Input;
use crate::testing::Fixture;

fn written(array: ArrayRef, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", array)]).unwrap();
    let properties = properties.set_statistics_enabled(EnabledStatistics::None).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The one column of a file, as the steps give it within `most` bytes of memory.
fn steps(content: Vec<u8>, most: u64) -> Result<Vec<ArrayRef>> {
    let file = Ranged(Input::memory(content.into()));
    let opened = Opened { footer: footer::read(&file, u64::MAX)?.0, file, most };
    let schema = opened.footer.file_metadata().schema_descr();
    let levels = super::levels(schema, ProjectionMask::all(), None)?;
    let mut steps = super::Steps::new(&opened, &levels);
    std::iter::from_fn(|| steps.next().transpose()).map(|batch| Ok(batch?.column(0).clone())).collect()
}

/// The encodings in which a long string takes no room if it repeats.
fn repeating() -> [WriterPropertiesBuilder; 3] {
    let deltas =
        WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BYTE_ARRAY);
    [WriterProperties::builder(), deltas.clone(), deltas.set_writer_version(WriterVersion::PARQUET_2_0)]
}

#[test]
fn heavy_rows_after_light_ones_come_in_smaller_steps_and_each_once() {
    let text = |row: usize| {
        (!row.is_multiple_of(9)).then(|| if row < 2500 { row.to_string() } else { "x".repeat(20_000) })
    };
    for properties in repeating() {
        let properties = properties.set_data_page_row_count_limit(1000).set_write_batch_size(100);
        let steps =
            steps(written(Arc::new(StringArray::from_iter((0..3000).map(text))), properties), 1 << 20)
                .unwrap();
        assert!(steps.iter().all(|step| step.as_string::<i32>().value_data().len() <= 1 << 20));
        let found = steps.iter().flat_map(|step| step.as_string::<i32>()).map(|it| it.map(str::to_owned));
        assert!(found.eq((0..3000).map(text)));
    }
}

#[test]
fn a_list_is_weighed_by_the_strings_that_it_has() {
    let lists = |long: usize| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        let text =
            |index| (index % 3 != 1).then(|| if index < long { "x".repeat(50_000) } else { "a".to_owned() });
        lists.append_value((0..200).map(text));
        lists.append_value([Some("b")]);
        Arc::new(lists.finish())
    };
    for properties in repeating() {
        let light = steps(written(lists(2), properties.clone()), 1 << 20).unwrap();
        assert_eq!(light.iter().map(Array::len).sum::<usize>(), 2);
        assert!(
            steps(written(lists(100), properties), 1 << 20).unwrap_err().cause.contains("column `v.list")
        );
    }
}

#[test]
fn nulls_and_pages_are_weighed_before_they_are_decoded() {
    let arrays: [ArrayRef; 3] = [
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![None; 100_000])])),
        Arc::new(FixedSizeBinaryArray::new_null(2 << 20, 1)),
        Arc::new(StringArray::from(vec!["x".repeat(2 << 20)])),
    ];
    for array in arrays {
        let content = written(
            array,
            WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())),
        );
        assert!(steps(content.clone(), 16 << 20).is_ok());
        assert!(steps(content, 1 << 20).unwrap_err().to_string().contains("`limits.record_size`"));
    }
}

#[test]
fn each_codec_is_read_in_both_versions_of_a_page() {
    let codecs = ["snappy", "gzip(1)", "brotli(1)", "zstd(1)", "lz4", "lz4_raw"];
    for (codec, version) in codecs.into_iter().flat_map(|it| [(it, "parquet_1_0"), (it, "parquet_2_0")]) {
        let properties = WriterProperties::builder()
            .set_compression(codec.parse().unwrap())
            .set_writer_version(version.parse().unwrap());
        let array: ArrayRef =
            Arc::new(StringArray::from_iter((0..500).map(|n| (n % 5 > 0).then(|| format!("row {n}")))));
        assert_eq!(
            steps(written(array.clone(), properties.set_dictionary_enabled(false)), 1 << 20).unwrap(),
            [array]
        );
    }
}

#[test]
fn a_page_is_not_unpacked_past_its_header() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&[0; 1000]).unwrap();
    let (packed, gzip) = (packed.finish().unwrap(), Compression::GZIP(Default::default()));
    let is_read = [999, 1000, 1001].map(|size| Unpacker::default().unpack(gzip, &packed, 0, size).is_ok());
    assert_eq!(is_read, [false, true, false]);
}

#[test]
fn a_schema_is_weighed_before_it_is_parsed() {
    let empty_file = |fields: String| {
        let schema = Arc::new(parse_message_type(&format!("message m {{ {fields} }}")).unwrap());
        SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap().into_inner().unwrap()
    };
    let deep = empty_file("optional group g {".repeat(270) + "optional int32 v;" + &"}".repeat(270));
    assert!(Fixture::rule("{format: parquet}").failure("a.parquet", deep).cause.contains("260 deep"));
    let leaves: String = (0..2000).map(|n| format!("optional int32 v{n};")).collect();
    let wide = empty_file(format!("optional group {} {{ {leaves} }}", "g".repeat(60_000)));
    assert!(
        Fixture::rule("{format: parquet}").failure("a.parquet", wide).cause.contains("footer would take")
    );
}

#[test]
fn an_oversize_string_or_list_is_a_bad_row() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value([Some("a")]);
    lists.append_value([Some("abc"); 1000]);
    let strings = StringArray::from(vec!["a".to_owned(), "é".repeat(100_000)]);
    for array in [Arc::new(lists.finish()) as ArrayRef, Arc::new(strings)] {
        let mut bench = Fixture::new("limits: {record_size: 1 KiB}\nrules: [{format: parquet}]");
        let loaded = bench.load("a.parquet", written(array, WriterProperties::builder())).unwrap();
        assert_eq!((loaded.rows.len(), loaded.rejects[0].0), (1, 2));
        assert!(loaded.rejects[0].1.contains("record_size") && loaded.rejects[0].2.starts_with(r#"{"v":"#));
    }
}
