//! `init`: looks at a container's files, and prints a pipeline for them.

mod yaml;

use blobsluice_config::Pipeline;
use blobsluice_model::Fault;
use blobsluice_model::file::Shard;
use secrecy::ExposeSecret;
use serde_json::json;

use super::from::Origin;
use super::outcome::{Failure, Report};
use crate::cli::FromArgs;
use crate::suggest::{Sampler, suggest};

pub async fn init(args: &FromArgs) -> Result<Report, Failure> {
    let origin = Origin::new(args)?;
    // A mistake in the flags is told as one, before any rule can be at fault.
    origin.with_rules(vec![json!({"folder": origin.location.folder})])?;
    let with_rules = |rules| Ok(origin.components(rules)?);
    let sampler =
        Sampler { shard: &Shard::default(), folder: &origin.location.folder, with_rules: &with_rules };
    let (rules, notes) = suggest(&sampler).await?;
    if rules.is_empty() {
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let remedy = "check the path; docs/formats.md lists the formats, and their extensions";
        return Err(Fault::needs_person("`--from` has no file that can be read", remedy).into());
    }
    let destination = yaml::destination(args.to.as_ref().map_or("", |to| to.expose_secret()));
    let text = yaml::pipeline(&origin.name, &origin.location.shown_source(), &destination, &rules, &notes);
    Pipeline::parse(&text).map_err(Fault::bug)?;
    Ok(Report::success(json!({"pipeline": text}), text))
}
