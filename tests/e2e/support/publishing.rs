//! A plugin's author: keys, builds, and stores in folders, behind a web server, or on a real S3
//! server.

use std::path::PathBuf;
use std::process::Stdio;

use super::{JOURNAL, Lab, Ran, Reply, Server, Wheel, is_isolated, skip, tool, wait_until};

pub const S3: &str = "http://127.0.0.1:8333";
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_hermesctl");

/// This machine's, as releases name it.
pub fn platform() -> String {
    let arch = std::env::consts::ARCH
        .replace("x86_64", "x64")
        .replace("aarch64", "arm64");
    format!("{}-{arch}", std::env::consts::OS.replace("macos", "darwin"))
}

impl Lab {
    /// Makes `key` and `key.pub` in the lab's folder, which is where commands run.
    pub fn keygen(&self) {
        self.ok(&["release", "keygen", "--out", "key"]);
    }

    /// Builds a release, and gives its folder.
    pub fn build(&self, wheel: &Wheel, flags: &[&str]) -> String {
        let out = format!("build-{}", &super::sha256(&wheel.bytes())[..8]);
        self.ok(&[
            &[
                "release",
                "build",
                "--wheel",
                &wheel.save(self),
                "--out",
                &out,
            ],
            flags,
        ]
        .concat());
        out
    }

    pub fn publish(&self, wheel: &Wheel, store: &str) -> Ran {
        self.ok(&[
            "release",
            "publish",
            &self.build(wheel, &[]),
            "--to",
            store,
            "--key",
            "key",
        ])
    }

    /// Serves a folder of the lab's, as it is at each request.
    pub fn serve(&self, folder: &str) -> Server {
        let root = self.dir.join(folder);
        Server::start(move |head, _| {
            let path = head.split(' ').nth(1).unwrap().trim_start_matches('/');
            std::fs::read(root.join(path)).map_or(Reply::Status(404), Reply::Ok)
        })
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.dir.join(path)
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-c", script]))
    }

    /// Starts seaweedfs with the bucket `acme`, which anyone may read, and `reports`, which anyone may
    /// write to. False if it cannot run here.
    pub fn start_s3(&mut self) -> bool {
        let Some(weed) = tool("weed") else {
            return false;
        };
        if !is_isolated() {
            skip("the S3 server needs namespaces for its ports and sockets");
            return false;
        }
        let identities = super::json!({ "identities": [
            { "name": "author", "credentials": [{ "accessKey": "id", "secretKey": "s3cret-of-the-bucket" }], "actions": ["Admin", "Read", "Write", "List"] },
            { "name": "anonymous", "actions": ["Read", "Write:reports"] },
        ] });
        // Its parts talk through sockets with fixed names in /tmp, so it gets a /tmp of its own.
        let script = "mount -t tmpfs tmpfs /tmp && printf %s \"$IDENTITIES\" >/tmp/identities.json && exec ./weed server \
            -dir=/tmp -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=64 \
            -s3 -s3.port.iceberg=0 -s3.config=/tmp/identities.json";
        let mut server = self.command("unshare");
        server
            .args(["--mount", "sh", "-c", script])
            .current_dir(weed.with_file_name(""));
        server
            .env("IDENTITIES", identities.to_string())
            .env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        server.stdout(Stdio::null()).stderr(Stdio::null());
        self.spawn(&mut server);
        let put = "curl -fsS -m 2 -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u id:s3cret-of-the-bucket -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        // Soon after its start it answers, and yet hangs or fails on a write.
        let script = format!(
            "{put} {S3}/acme; {put} {S3}/reports; for n in 1 2 3; do {put} -H 'If-None-Match: *' -d ready {S3}/acme/ready-$$-$n || exit; done"
        );
        wait_until("the S3 server takes files", || {
            self.command("sh")
                .args(["-c", &script])
                .output()
                .unwrap()
                .status
                .success()
        });
        for (name, value) in [
            ("AWS_ENDPOINT_URL", S3),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "s3cret-of-the-bucket"),
        ] {
            self.env.insert(name, value.into());
        }
        true
    }

    #[track_caller]
    pub fn wait_for_version(&self, plugin: &str, version: &str) {
        wait_until(&format!("{plugin} {version} is healthy"), || {
            let status = self.status();
            status["ok"] == true
                && status["plugins"][plugin]["version"] == version
                && !self.has(JOURNAL)
        });
    }
}
