//! Generates the message types with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=blobsluice");
    let descriptors = protox::compile(
        ["blobsluice/v1/event.proto", "blobsluice/v1/loader.proto", "blobsluice/v1/cluster.proto"],
        ["."],
    )?;
    tonic_prost_build::configure().build_transport(false).bytes(".").compile_fds(descriptors)?;
    Ok(())
}
