use stoker_clusters::bundle::Bundle;
use stoker_diagnostic::Diagnostic;

use crate::exit::{Exit, tell};

const EXAMPLE: &str = "Example:
  stoker launcher-image REGISTRY/stoker-launcher:1 && docker push REGISTRY/stoker-launcher:1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Arguments {
    /// The image's name and tag
    image: String,
}

pub fn launcher_image(Arguments { image }: &Arguments) -> Result<(), Exit> {
    Bundle::find().and_then(|bundle| bundle.build_image("docker".as_ref(), image)).map_err(|error| {
        match error.kind() {
            std::io::ErrorKind::NotFound => {
                Diagnostic::unavailable("building an image needs `docker` and `ldd` on the PATH")
            }
            _ => Diagnostic::unavailable(format!("could not build {image}")).source(error),
        }
    })?;
    tell(&format!("stoker: built {image}; push it, and give it to `stoker submit` as --launcher-image"));
    Ok(())
}
