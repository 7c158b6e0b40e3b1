//! Which cloud this is, and what it says of the machine. A metadata server is asked only once the
//! firmware has shown that there is one.

use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use snugfit_proto::ShortName;

use crate::{measure::kernel_file::read, say};

const TIMEOUT: Duration = Duration::from_secs(1);
/// GCP gives 30 s of notice.
const POLL: Duration = Duration::from_secs(2);
const MAX_ANSWER: u64 = 4096;

#[derive(Clone, Debug)]
enum Provider {
    /// Xen's firmware does not give the type.
    Aws {
        machine_type: Option<String>,
    },
    Gcp,
}

#[derive(Clone)]
pub(crate) struct Cloud {
    provider: Provider,
    metadata: String,
    http: ureq::Agent,
}

/// Kept up to date by a thread.
#[derive(Default)]
pub(crate) struct News {
    machine_type: OnceLock<ShortName>,
    is_preempted: AtomicBool,
}

impl News {
    pub(crate) fn machine_type(&self) -> Option<ShortName> {
        self.machine_type.get().cloned()
    }

    pub(crate) fn is_preempted(&self) -> bool {
        self.is_preempted.load(Relaxed)
    }
}

impl Cloud {
    /// `metadata` is the server's base URL.
    pub(crate) fn detect(dmi: &Path, metadata: &str) -> Option<Self> {
        let [vendor, product, version] = ["sys_vendor", "product_name", "product_version"]
            .map(|name| read(dmi.join(name)).unwrap_or_default().trim().to_owned());
        let provider = if vendor == "Amazon EC2" {
            Provider::Aws {
                machine_type: Some(product).filter(|name| name.contains('.')),
            }
        } else if vendor == "Xen" && version.ends_with(".amazon") {
            Provider::Aws { machine_type: None }
        } else if product.starts_with("Google") {
            Provider::Gcp
        } else {
            return None;
        };
        let http = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT));
        let http = http
            .input_buffer_size(MAX_ANSWER as usize * 2)
            .output_buffer_size(MAX_ANSWER as usize)
            .max_response_header_size(MAX_ANSWER as usize);
        Some(Self {
            provider,
            metadata: metadata.trim_end_matches('/').into(),
            http: http.build().into(),
        })
    }

    pub(crate) fn name(&self) -> &'static str {
        if matches!(self.provider, Provider::Gcp) {
            "GCP"
        } else {
            "AWS"
        }
    }

    pub(crate) fn machine_type(&self) -> Option<ShortName> {
        let name = match &self.provider {
            Provider::Aws { machine_type } => {
                machine_type.clone().or_else(|| self.ask("instance-type"))?
            }
            Provider::Gcp => self.ask("machine-type")?,
        };
        name.trim()
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty())
            .map(ShortName::fit)
    }

    fn is_preempted(&self) -> bool {
        match self.provider {
            Provider::Aws { .. } => self.ask("spot/instance-action").is_some(),
            Provider::Gcp => self
                .ask("preempted")
                .is_some_and(|answer| answer.trim() == "TRUE"),
        }
    }

    fn ask(&self, key: &str) -> Option<String> {
        let text = |mut answer: ureq::http::Response<ureq::Body>| {
            answer
                .body_mut()
                .with_config()
                .limit(MAX_ANSWER)
                .read_to_string()
                .ok()
        };
        let (base, http) = (&self.metadata, &self.http);
        let request = match self.provider {
            Provider::Gcp => http
                .get(format!("{base}/computeMetadata/v1/instance/{key}"))
                .header("Metadata-Flavor", "Google"),
            Provider::Aws { .. } => {
                let token = http
                    .put(format!("{base}/latest/api/token"))
                    .header("X-aws-ec2-metadata-token-ttl-seconds", "60");
                let token = text(token.send_empty().ok()?)?;
                http.get(format!("{base}/latest/meta-data/{key}"))
                    .header("X-aws-ec2-metadata-token", token)
            }
        };
        text(request.call().ok()?)
    }

    /// Call it with signals blocked.
    pub(crate) fn follow(self) -> Arc<News> {
        let news = Arc::new(News::default());
        let told = news.clone();
        thread::spawn(move || {
            while !told.is_preempted() {
                if let Some(name) = told.machine_type().or_else(|| self.machine_type()) {
                    told.machine_type.get_or_init(|| name);
                }
                told.is_preempted.store(self.is_preempted(), Relaxed);
                thread::sleep(POLL * u32::from(!told.is_preempted()));
            }
            say("this machine is being preempted");
        });
        news
    }
}
