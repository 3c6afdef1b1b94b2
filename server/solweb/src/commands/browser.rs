//! Implements `solweb login` and `solweb accept-browser`.

use anyhow::Result;
use solweb_api::client::Client;
use solweb_api::version;
use solweb_core::text::plain;
use solweb_host::link::ACCEPT_PATH;
use solweb_system::home::Home;
use solweb_system::instance::running_port;

pub fn login(home: &Home) -> Result<()> {
    let instruct = || println!("Sign in to chatgpt.com in the window that opens, then close it.");
    let had_host = running_port(home).is_some();
    solweb_host::browser::login(home, instruct)?;
    // The window has started a host, which would now keep `serve --mode` out.
    if !had_host {
        version::retire_host(home);
    }
    Ok(())
}

pub fn accept(home: &Home, id: &str) -> Result<()> {
    let accepted = Client::connect(home)?.post(ACCEPT_PATH, id)?;
    let name = plain(accepted["name"].as_str().unwrap_or_default());
    println!("solweb now works with {name} (profile {id}), which connects within a few seconds.");
    Ok(())
}
