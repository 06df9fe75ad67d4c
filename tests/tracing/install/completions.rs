//! The completions, in the real shells.

use std::process::Command;

use harness::{Need, Run, require};

use super::{commands, unpack_tarball, vmlua_options};

/// Each script prints, one a line, what its shell offers at the end of the line in `$LINE`.
const BASH: &str = r#"
    read -ra COMP_WORDS <<<"$LINE"
    [[ $LINE == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    source "share/bash-completion/completions/${COMP_WORDS[0]}"
    [[ $(complete -p "${COMP_WORDS[0]}") =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}""#;

const FISH: &str = r#"
    set fish_complete_path share/fish/vendor_completions.d
    set PATH $PWD/bin $PATH
    complete --do-complete "$LINE" | cut -f 1"#;

/// zsh completes only on a terminal. Ctrl-T puts every match on the line, which Return then stores.
const ZSH: &str = r#"
    cat >.zshrc <<'END'
        fpath=($PWD/share/zsh/site-functions $fpath)
        autoload compinit && compinit -u -D
        every() { _main_complete; compstate[insert]=all }
        zle -C every complete-word every && bindkey '^T' every
        store() { print -rl -- ${(z)BUFFER} >offers; exit }
        zle -N store && bindkey '^M' store && bindkey '^J' store
        PS1=ready
END
    zmodload zsh/zpty
    zpty shell ZDOTDIR=$PWD TERM=xterm zsh -d -i
    zpty -r shell _ '*ready*'
    zpty -w shell "$LINE"$'\x14'
    zpty -r shell >/dev/null
    cat offers"#;

fn assert_completes(shell: &str, script: &str) {
    let prefix = unpack_tarball();
    let expect = |line: &str, expected: &[String]| {
        let mut command = Command::new(shell);
        command.args(["-c", script]).env("LINE", line).env("HOME", prefix.path());
        let offers = command.current_dir(prefix.path()).run().success();
        for word in expected {
            // zsh adds `=` to an option that takes a value.
            let is_offered = offers.stdout.lines().any(|offer| offer.trim_end_matches('=') == word);
            assert!(is_offered, "{word} after {line}: {offers}");
        }
    };
    expect("vmtrace ", &commands());
    expect("vmtrace latency --cl", &["--clock".into()]);
    expect("vmtrace profile --format s", &["svg".into(), "speedscope".into()]);
    expect("vmlua -", &vmlua_options());
}

#[test]
fn bash_completes_commands_options_and_values() {
    require!(Need::Program("bash"));
    assert_completes("bash", BASH);
}

#[test]
fn fish_completes_commands_options_and_values() {
    require!(Need::Program("fish"));
    assert_completes("fish", FISH);
}

#[test]
fn zsh_completes_commands_options_and_values() {
    require!(Need::Program("zsh"));
    assert_completes("zsh", ZSH);
}
