//! Windows's command lines, and batch files that pass their arguments to a program.

use std::path::Path;

/// cmd.exe reads a batch file in the console's code page. The user's name is kept out of it by a
/// variable. Where the rest of a path is not ASCII, the file switches to UTF-8 while that line is
/// read, and back before the program runs.
const SWITCH_TO_UTF_8: &str = "for /f \"tokens=2 delims=:.\" %%p in ('chcp') do set \"_page=%%p\"\r\n\
    chcp 65001 >nul\r\n";
const SWITCH_BACK: &str = "chcp %_page% >nul\r\n";

/// `script` is a file beside the batch file, which the program gets as its first argument.
pub fn running(program: &Path, user_home: &Path, script: Option<&str>) -> String {
    let escaped = |text: &str| text.replace('%', "%%");
    // cmd.exe takes no path that begins with `\\?\`.
    let program = dunce::simplified(program);
    let program = match program.strip_prefix(user_home) {
        Ok(rest) if !user_home.to_string_lossy().is_ascii() => {
            format!("%USERPROFILE%\\{}", escaped(&rest.to_string_lossy()))
        }
        _ => escaped(&program.to_string_lossy()),
    };
    let script = script.map(|name| format!(" \"%~dp0{}\"", escaped(name)));
    let script = script.unwrap_or_default();
    if program.is_ascii() {
        return format!("@echo off\r\n\"{program}\"{script} %*\r\n");
    }
    format!(
        "@echo off\r\nsetlocal\r\n{SWITCH_TO_UTF_8}set \"_program={program}\"\r\n{SWITCH_BACK}\
         \"%_program%\"{script} %*\r\n"
    )
}

/// One word of a command line. Backslashes count double only before a quote.
pub fn quote(word: &str) -> String {
    let doubled = |part: &str| {
        format!(
            "{part}{}",
            "\\".repeat(part.len() - part.trim_end_matches('\\').len())
        )
    };
    format!(
        "\"{}\"",
        word.split('"')
            .map(doubled)
            .collect::<Vec<_>>()
            .join("\\\"")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_quoted_as_windows_splits_them() {
        assert_eq!(quote(r"C:\a b\"), r#""C:\a b\\""#);
        assert_eq!(quote(r#"a\"b"#), r#""a\\\"b""#);
    }

    #[test]
    fn only_a_path_beyond_ascii_changes_the_code_page() {
        let home = Path::new("李 四");
        let own = running(&home.join("a.exe"), home, None);
        assert_eq!(own, "@echo off\r\n\"%USERPROFILE%\\a.exe\" %*\r\n");
        let plain = running(Path::new(r"C:\50%\a.exe"), home, None);
        assert_eq!(plain, "@echo off\r\n\"C:\\50%%\\a.exe\" %*\r\n");

        let wide = running(Path::new(r"C:\张 三\a.exe"), home, Some("a.py"));
        let lines: Vec<&str> = wide.lines().collect();
        let at = lines.iter().position(|line| !line.is_ascii()).unwrap();
        assert_eq!(lines[at - 1], "chcp 65001 >nul");
        assert_eq!(
            lines[at + 1..],
            ["chcp %_page% >nul", "\"%_program%\" \"%~dp0a.py\" %*"]
        );
    }
}
