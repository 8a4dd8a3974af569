//! What people call a process, which is often not the name of its executable.

use crate::Process;

/// The Java launcher's options that take the next word as their value.
const WITH_VALUE: [&str; 14] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-reads",
    "--add-exports",
    "--add-opens",
    "--patch-module",
    "--enable-native-access",
    "--source",
];

impl Process {
    /// The name by which it was started, such as `redis-server` for a link to `redis-check-rdb`.
    pub fn invoked_as(&self) -> &str {
        // Servers overwrite their command line, as in `postgres: checkpointer`.
        let first = self.command.first().filter(|word| !word.starts_with("/proc/"));
        let name = first.and_then(|word| file_name(word.split(": ").next()?).split(' ').next());
        // A login shell has a dash in front.
        name.map(|name| name.trim_start_matches('-'))
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.name)
    }

    /// The class, jar or source file that `java` was given.
    pub fn main_of_java(&self) -> Option<&str> {
        let mut words = self.command.iter().skip(1).filter(|_| self.name == "java");
        while let Some(word) = words.next() {
            if WITH_VALUE.contains(&word.as_str()) {
                words.next();
            } else if let Some(module) = word.strip_prefix("--module=") {
                return Some(file_name(module));
            } else if !word.starts_with(['-', '@']) {
                return Some(file_name(word));
            }
        }
        None
    }

    /// As reports show it: `nginx`, or `java app.jar`.
    pub fn title(&self) -> String {
        match self.main_of_java() {
            Some(main) => format!("java {main}"),
            None => self.invoked_as().to_owned(),
        }
    }

    /// Whether the agent found a JVM in it. Only those have a choice of walkers.
    pub fn is_jvm(&self) -> bool {
        self.runtime.contains("walker")
    }

    /// Each name that `--process` finds it by.
    pub fn names(&self) -> Vec<String> {
        let main = self.main_of_java();
        let short = main.and_then(|main| {
            main.strip_suffix(".jar").or(main.strip_suffix(".java")).or(main.rsplit('.').next())
        });
        let names = [Some(&*self.name), Some(self.invoked_as()), main, short];
        names.into_iter().flatten().map(str::to_owned).chain([self.title()]).collect()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_called_what_its_user_calls_it() {
        for (name, command, title) in [
            ("redis-check-rdb", "/usr/bin/redis-server *:6379", "redis-server"),
            ("nginx", "nginx: master process /usr/sbin/nginx", "nginx"),
            ("bash", "-bash", "bash"),
            ("chromium", "/proc/self/exe|--type=gpu", "chromium"),
            ("java", "java|-Xmx1g|-cp|a:b|com.shop.Main|x", "java com.shop.Main"),
            ("java", "/jdk/bin/java|--add-opens|a/b=c|-jar|/srv/shop.jar", "java shop.jar"),
            ("java", "java|-p|mods|-m|shop/com.shop.Main", "java com.shop.Main"),
            ("java", "java|-version", "java"),
            ("javac", "javac|A.java", "javac"),
        ] {
            let command = command.split('|').map(str::to_owned).collect();
            let process = Process { name: name.into(), command, ..Process::default() };
            assert_eq!(process.title(), title);
            assert!(process.names().contains(&name.to_owned()));
        }
    }
}
