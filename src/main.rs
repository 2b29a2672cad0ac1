fn main() -> std::process::ExitCode {
    ortak::main()
}
