//! Compiles the .proto files with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=snugfit");
    let descriptors = protox::compile(["snugfit/v1/collector.proto"], ["."])?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure().compile_fds(descriptors.clone())?;

    // The service is generated a second time for the collector, with a request type that leaves
    // each profile undecoded. See `served::EncodedReport`.
    fs::create_dir_all(out_dir.join("served"))?;
    tonic_prost_build::configure()
        .build_client(false)
        .out_dir(out_dir.join("served"))
        .extern_path(".snugfit.v1", "crate::v1")
        .extern_path(".snugfit.v1.ReportRequest", "crate::served::EncodedReport")
        .compile_fds(descriptors)?;
    Ok(())
}
