//! A long-lived Python process that answers requests. python/worker.py is the other end.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Python {
    child: Child,
    output: BufReader<ChildStdout>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Question(Value),
    Reply(Value),
}

impl Python {
    /// Returns once the script has finished its imports, so that they disturb no timing.
    pub fn start(script: &str) -> Result<Self> {
        let interpreter = std::env::var_os("PEERS_PYTHON")
            .context("PEERS_PYTHON is not set; use benches/peers/run")?;
        let mut child = Command::new(&interpreter)
            .arg(format!("{}/python/{script}.py", env!("CARGO_MANIFEST_DIR")))
            // These would keep OpenBLAS from choosing the best kernels for the processor.
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {interpreter:?}"))?;
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut python = Self { child, output };
        python.receive()?;
        Ok(python)
    }

    pub fn call<R: DeserializeOwned>(&mut self, request: Value) -> Result<R> {
        self.converse(request, |question| bail!("unexpected question {question}"))
    }

    /// Like `call`, but Python may ask questions before it replies.
    pub fn converse<R: DeserializeOwned>(
        &mut self,
        request: Value,
        answer: impl Fn(Value) -> Result<Value>,
    ) -> Result<R> {
        self.send(&request)?;
        loop {
            match self.receive()? {
                Message::Question(question) => self.send(&answer(question)?)?,
                Message::Reply(reply) => return Ok(serde_json::from_value(reply)?),
            }
        }
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        let input = self.child.stdin.as_mut().expect("stdin is piped");
        Ok(input.write_all(format!("{message}\n").as_bytes())?)
    }

    fn receive(&mut self) -> Result<Message> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "Python ended early; its error is above");
        serde_json::from_str(&line).with_context(|| format!("Python sent {line:?}"))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes the worker's input, which ends it.
        let _ = self.child.wait();
    }
}
