//! Finds out which cloud the machine is in, its machine type, and whether it is being preempted.
//!
//! A metadata server is contacted only after the firmware has shown that the machine has one.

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

use crate::{kernel::machine::Firmware, log};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// This interval leaves most of the 30 s of notice that GCP gives before a preemption.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_RESPONSE_BYTES: usize = 4096;

enum Provider {
    Aws {
        /// The machine type from the firmware. Machines that run on Xen do not give it there.
        machine_type: Option<String>,
    },
    Gcp,
}

impl Provider {
    fn from_firmware(firmware: Firmware) -> Option<Self> {
        if firmware.vendor == "Amazon EC2" {
            let is_machine_type = firmware.product.contains('.');
            Some(Self::Aws {
                machine_type: is_machine_type.then_some(firmware.product),
            })
        } else if firmware.vendor == "Xen" && firmware.version.ends_with(".amazon") {
            Some(Self::Aws { machine_type: None })
        } else if firmware.product.starts_with("Google") {
            Some(Self::Gcp)
        } else {
            None
        }
    }
}

/// The latest answers of the metadata server, which a background thread keeps up to date.
#[derive(Default)]
pub(super) struct InstanceMetadata {
    machine_type: OnceLock<ShortName>,
    is_preempted: AtomicBool,
}

impl InstanceMetadata {
    pub(super) fn machine_type(&self) -> Option<ShortName> {
        self.machine_type.get().cloned()
    }

    pub(super) fn is_preempted(&self) -> bool {
        self.is_preempted.load(Relaxed)
    }
}

/// A client for the metadata server of the cloud that the machine is in.
pub(crate) struct Cloud {
    provider: Provider,
    base_url: String,
    http: ureq::Agent,
}

impl Cloud {
    /// Returns a client for the server at `base_url` if the firmware is that of AWS or GCP.
    pub(super) fn detect(firmware_folder: &Path, base_url: &str) -> Option<Self> {
        let provider = Provider::from_firmware(Firmware::from_folder(firmware_folder))?;
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(REQUEST_TIMEOUT))
            .input_buffer_size(MAX_RESPONSE_BYTES * 2)
            .output_buffer_size(MAX_RESPONSE_BYTES)
            .max_response_header_size(MAX_RESPONSE_BYTES)
            .build();
        Some(Self {
            provider,
            base_url: base_url.trim_end_matches('/').into(),
            http: config.into(),
        })
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.provider {
            Provider::Aws { .. } => "AWS",
            Provider::Gcp => "GCP",
        }
    }

    pub(crate) fn machine_type(&self) -> Option<ShortName> {
        let answer = match &self.provider {
            Provider::Aws {
                machine_type: Some(name),
            } => name.clone(),
            Provider::Aws { machine_type: None } => self.fetch("instance-type")?,
            Provider::Gcp => self.fetch("machine-type")?,
        };
        // GCP answers with a path whose last component is the machine type.
        let name = answer.trim().rsplit('/').next()?;
        (!name.is_empty()).then(|| ShortName::fit(name))
    }

    fn is_preempted(&self) -> bool {
        match self.provider {
            Provider::Aws { .. } => self.fetch("spot/instance-action").is_some(),
            Provider::Gcp => self
                .fetch("preempted")
                .is_some_and(|answer| answer.trim() == "TRUE"),
        }
    }

    /// Returns the value of one key of the instance's metadata, or `None` if the request fails.
    fn fetch(&self, key: &str) -> Option<String> {
        let base = &self.base_url;
        let request = match self.provider {
            Provider::Gcp => self
                .http
                .get(format!("{base}/computeMetadata/v1/instance/{key}"))
                .header("Metadata-Flavor", "Google"),
            Provider::Aws { .. } => self
                .http
                .get(format!("{base}/latest/meta-data/{key}"))
                .header("X-aws-ec2-metadata-token", self.fetch_aws_token()?),
        };
        read_body(request.call().ok()?)
    }

    fn fetch_aws_token(&self) -> Option<String> {
        let request = self
            .http
            .put(format!("{}/latest/api/token", self.base_url))
            .header("X-aws-ec2-metadata-token-ttl-seconds", "60");
        read_body(request.send_empty().ok()?)
    }

    /// Starts a thread that polls the metadata server until the machine is preempted. The caller
    /// must have blocked the stop signals, so that the thread does not receive them.
    pub(super) fn poll_in_background(self) -> Arc<InstanceMetadata> {
        let metadata = Arc::new(InstanceMetadata::default());
        let shared = metadata.clone();
        thread::spawn(move || self.poll_until_preempted(&shared));
        metadata
    }

    fn poll_until_preempted(&self, metadata: &InstanceMetadata) {
        loop {
            if metadata.machine_type.get().is_none()
                && let Some(name) = self.machine_type()
            {
                metadata.machine_type.get_or_init(|| name);
            }
            if self.is_preempted() {
                metadata.is_preempted.store(true, Relaxed);
                log::print("this machine is being preempted");
                return;
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn read_body(mut response: ureq::http::Response<ureq::Body>) -> Option<String> {
    let body = response.body_mut().with_config();
    body.limit(MAX_RESPONSE_BYTES as u64).read_to_string().ok()
}
