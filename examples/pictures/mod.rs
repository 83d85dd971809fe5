//! Where the examples put their pictures.

pub fn save(name: &str, svg: String) -> std::io::Result<()> {
    let path = format!("target/pictures/{name}.svg");
    std::fs::create_dir_all("target/pictures")?;
    std::fs::write(&path, svg)?;
    println!("drew {path}");
    Ok(())
}
