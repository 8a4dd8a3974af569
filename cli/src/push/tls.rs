//! Which servers to trust, and how to prove who we are.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

#[derive(clap::Args)]
pub struct TlsArgs {
    /// Trust the authorities in this PEM file, instead of the system's
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// Show the server the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    pub client_cert: Option<PathBuf>,
    /// That certificate's private key [default: in the same file]
    #[arg(long, value_name = "FILE")]
    pub client_key: Option<PathBuf>,
}

impl TlsArgs {
    pub fn load(&self) -> Result<TlsConfig> {
        #[allow(deprecated, reason = "ring lacks post-quantum ciphers, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = match &self.ca_cert {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        ensure!(!roots.is_empty(), "this system trusts no certificate authority; give --ca-cert");
        Ok(TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&converted(&roots)))
            .client_cert(self.identity(&provider)?)
            .unversioned_rustls_crypto_provider(provider)
            .build())
    }

    fn identity(&self, provider: &CryptoProvider) -> Result<Option<ClientCert>> {
        let (chain_path, key_path) = match (&self.client_cert, &self.client_key) {
            (None, None) => return Ok(None),
            (None, Some(_)) => bail!("a client key needs its certificate; give --client-cert"),
            (Some(chain), key) => (chain, key.as_ref().unwrap_or(chain)),
        };
        let (chain, pem) = (certificates(chain_path)?, read(key_path)?);
        let (key_name, chain_name) = (key_path.display(), chain_path.display());
        let key = PrivateKeyDer::from_pem_slice(&pem).ok().with_context(|| {
            format!(
                "{key_name} holds no unencrypted key in PEM; give --client-key a file that does"
            )
        })?;
        // The HTTP client takes it for granted that the two belong together.
        CertifiedKey::from_der(chain.clone(), key, provider)
            .with_context(|| format!("cannot use {key_name} as the key of {chain_name}"))?;
        Ok(Some(ClientCert::new_with_certs(&converted(&chain), PrivateKey::from_pem(&pem)?)))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).with_context(|| {
        format!("{} holds no certificate in PEM; convert it with `openssl x509`", path.display())
    })
}

fn converted(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
