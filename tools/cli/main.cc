#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "interpose/capture/places.h"
#include "report/formats/page.h"
#include "tools/cli/commands.h"
#include "tools/cli/python_commands.h"
#include "tools/cli/setup_commands.h"

namespace gpuwatch {
namespace {

constexpr int kUsageError = 2;
constexpr char kSpecHelp[] =
    "16GiB, 2x16GiB, a card such as rtx4090 or 2xh100, or with terms such as "
    "2x16GiB,busy1=14GiB,order=reversed,context=300MiB,pids=hidden";

// Moves the watched command out of `words`, so that none of its options can be taken for ours.
Command TakeCommand(const CLI::App& subcommand, int own_positionals,
                    std::vector<std::string>& words) {
  size_t end = 1;
  for (; end < words.size() && words[end] != "--"; ++end) {
    if (words[end].starts_with("--")) {
      std::replace(words[end].begin(), std::ranges::find(words[end], '='), '_', '-');
    }
    if (!words[end].starts_with('-')) {
      if (own_positionals-- == 0) break;
    } else if (const auto* option = subcommand.get_option_no_throw(words[end]);
               option && option->get_items_expected_max() > 0) {
      ++end;
    }
  }
  end = std::min(end, words.size());
  Command command(words.begin() + end + (end < words.size() && words[end] == "--"), words.end());
  words.resize(end);
  return command;
}

void AddWrite(CLI::App* command, std::vector<std::string>& paths) {
  command->add_option("--write", paths, "Let a simulated run really write to PATH")
      ->type_name("PATH")
      ->allow_extra_args(false);
}

CLI::App* AddRun(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand(
      "run", "Watch a command and all its children: run [OPTIONS] [--] COMMAND...");
  const auto text = [&](const char* name, std::optional<std::string>& value, const char* type,
                        const std::string& help) {
    run->add_option_function<std::string>(
           name, [&value](const std::string& given) { value = given; }, help)
        ->type_name(type);
  };
  const auto flag = [&](const char* name, std::optional<bool>& value, const char* help) {
    run->add_flag(name)->description(help)->each([&value](const std::string& given) {
      value = capture::ParseSwitch(given);
      if (!value) throw CLI::ValidationError("'" + given + "' is neither true nor false");
    });
  };
  text("--out", options.out, "DIR", "Keep the captures here, not in a temporary folder");
  flag("--spill", options.spill, "Go on in host memory, more slowly, where a GPU runs out");
  text("--spill-limit", options.spill_limit, "SIZE",
       "The most host memory that --spill may take; by default, half of what is available");
  flag("--no-gpu", options.no_gpu, "Fail if any GPU is used");
  text("--expect-gpu", options.expect_gpu, "LIST",
       "Fail if a GPU is used other than these: nvidia-smi's numbers or UUIDs");
  flag("--stop", options.stop,
       "End a process at its first violation, before the call goes through");
  text("--max-memory", options.max_memory, "SIZE",
       "Fail if the command's processes ever hold more than this on one GPU, as in 8GiB");
  flag("--native", options.native, "Record native frames for tensors too");
  text("--simulate", options.simulate, "SPEC", std::string("Run on a simulated GPU: ") + kSpecHelp);
  AddWrite(run, options.write);
  run->footer(
      "Exit status: the command's own if it fails; 3 for a violation; 4 if a check could prove\n"
      "nothing; 125 if gpuwatch fails; 126 or 127 if the command can't be run or found.");
  return run;
}

CLI::App* WithTrialOptions(CLI::App* fit, TrialOptions& options) {
  fit->add_option_function<std::string>(
         "--gpu", [&](const std::string& card) { options.gpu = card; },
         "The card to ask about, such as t4, rtx4090, 4xa100-80 or 24GiB; by default this "
         "machine's")
      ->type_name("CARD");
  fit->add_option("--format", options.format, "By default, text")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  fit->add_flag("--to-end", options.to_end,
                "Skip no steps, and wait for as long as the command takes");
  fit->add_flag("--show-output", options.show_output, "Show what the command prints, on stderr");
  fit->add_flag("--download", options.download, "Fetch real weights instead of only their headers");
  return fit;
}

CLI::App* AddFit(CLI::App& app, TrialOptions& options) {
  CLI::App* fit = WithTrialOptions(
      app.add_subcommand("fit",
                         "Find how much GPU memory a command needs: fit [OPTIONS] [--] COMMAND..."),
      options);
  fit->footer(
      "This runs the command, on a simulated GPU, and keeps it from changing your files.\n"
      "Write {} for a number to search for, as in: fit python train.py --batch-size {}\n"
      "Exit status: 0 for yes or tight; 3 for no; 4 for so-far or unknown; 125 if gpuwatch fails.");
  return fit;
}

CLI::App* AddFix(CLI::App& app, FixOptions& options) {
  CLI::App* fix = WithTrialOptions(
      app.add_subcommand(
          "fix",
          "Find a change that makes a command fit, by trying it: fix [OPTIONS] [--] COMMAND..."),
      options.trials);
  fix->add_flag("--apply", options.apply, "Make the edits in your files");
  fix->add_flag("--unsafe", options.unsafe,
                "Allow changes that are unchecked or change the results");
  fix->footer(
      "This runs the command several times on a simulated GPU. Only --apply changes your files.\n"
      "Exit status: 0 if it is fixed or fits already; 3 if it isn't fixed; 4 if that is unknown;\n"
      "125 if gpuwatch fails, or --apply has to refuse.");
  return fix;
}

void AddMoment(CLI::App* command, std::optional<Moment>& moment) {
  const auto set_moment = [&](const std::string& at) {
    moment = at == "oom" ? Moment::kOom : at == "peak" ? Moment::kPeak : Moment::kEnd;
  };
  command
      ->add_option_function<std::string>("--at", set_moment,
                                         "Which moment to show; by default the last OOM, else the "
                                         "peak, or the latest if the run didn't exit")
      ->transform(CLI::IsMember({"oom", "peak", "end"}, CLI::ignore_case));
}

CLI::App* AddReport(CLI::App& app, ReportOptions& options) {
  CLI::App* report = app.add_subcommand("report", "Explain a run, finished or still going");
  report->add_option("PATH", options.path,
                     "A run's folder or one capture; by default, the latest run");
  report->add_option("--format", options.format, "By default text, or what -o's ending says")
      ->transform(CLI::IsMember(FormatNames(), CLI::ignore_case));
  AddMoment(report, options.at);
  report->add_flag("--owners", options.owners, "Ask a running job which variables hold its memory")
      ->excludes("--at");
  report->add_option("-o,--output", options.output, "Write to this file")->type_name("FILE");
  return report;
}

CLI::App* AddDiff(CLI::App& app, DiffOptions& options) {
  CLI::App* diff = app.add_subcommand("diff", "Show what changed between two runs, line by line");
  diff->add_option("BEFORE", options.before, "A run's folder or one capture")->required();
  diff->add_option("AFTER", options.after, "Another")->required();
  AddMoment(diff, options.at);
  diff->add_option("--format", options.format, "By default, text")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  const auto set_limit = [&](const std::string& typed) {
    try {
      options.max_growth = ParseGrowthLimit(typed);
    } catch (const std::runtime_error& error) {
      throw CLI::ValidationError(error.what());
    }
  };
  diff->add_option_function<std::string>(
          "--max-growth", set_limit,
          "Fail if a GPU's peak grew by more than this, as in 200MiB or 5%")
      ->type_name("SIZE");
  diff->footer(
      "Exit status: 3 if the peak grew by too much; 4 if that can't be told, as when the later run "
      "failed.");
  return diff;
}

int Main(std::vector<std::string> words) {
  CLI::App app("Explains GPU out-of-memory errors, and checks which GPUs a program uses.",
               "gpuwatch");
  app.set_version_flag("--version", "gpuwatch " GPUWATCH_VERSION);
  app.footer("With no command at all: LD_PRELOAD=libgpuwatch.so python train.py");
  RunOptions run_options;
  ReportOptions report_options;
  std::string spec;
  std::string event;
  std::string capture;
  const CLI::App* run = AddRun(app, run_options);
  TrialOptions fit_options;
  const CLI::App* fit = AddFit(app, fit_options);
  FixOptions fix_options;
  const CLI::App* fix = AddFix(app, fix_options);
  const CLI::App* report = AddReport(app, report_options);
  DiffOptions diff_options;
  const CLI::App* diff = AddDiff(app, diff_options);
  bool once = false;
  CLI::App* top = app.add_subcommand("top", "Show your running watched jobs, live");
  top->add_option("PATH", report_options.path,
                  "A run's folder or one capture; by default, all your running jobs");
  top->add_flag("--once", once, "Print one plain frame, and exit");
  CLI::App* simulate = app.add_subcommand(
      "simulate", "Run a command on a simulated GPU, unwatched: simulate SPEC COMMAND...");
  simulate->add_option("SPEC", spec, kSpecHelp)->required();
  AddWrite(simulate, run_options.write);
  CLI::App* path = app.add_subcommand("path", "Print the library's path, for LD_PRELOAD");
  std::string python;
  CLI::App* doctor =
      app.add_subcommand("doctor", "Say whether the driver, Python and PyTorch here are supported");
  doctor->add_option("--python", python, "By default, the one on the PATH")->type_name("PROGRAM");
  app.add_subcommand("kernel", "Add a watched Jupyter kernel: kernel install [OPTIONS]");
  CLI::App* notify = app.add_subcommand("notify")->group("");
  notify->add_option("EVENT", event)->required();
  notify->add_option("CAPTURE", capture)->required();

  if (words.empty() || words == Command{"help"}) words = {"--help"};
  const std::string name = words[0];
  const bool takes_command = name == "run" || name == "simulate" || name == "fit" || name == "fix";
  const auto fail = [&](const std::string& why, int status) {
    std::cerr << "gpuwatch: " << Printable(why) << "\n";
    return takes_command ? kOwnFailure : status;
  };
  if (const auto command = PassedOnCommand(name)) {
    try {
      return command({words.begin() + 1, words.end()});
    } catch (const std::exception& error) {
      return fail(error.what(), 1);
    }
  }
  if (!name.starts_with('-') &&
      app.get_subcommands([&](CLI::App* known) { return known->check_name(name); }).empty()) {
    return fail(
        "'" + name +
            "' is not a gpuwatch command, such as run, report, diff or doctor (see --help); "
            "to watch a program, put 'run' before it",
        kUsageError);
  }
  if (name != "--help" && name != "-h" &&
      run->get_option_no_throw(name.substr(0, name.find('=')))) {
    return fail(name + " is an option of 'run', and goes after that word", kUsageError);
  }
  const Command command =
      takes_command ? TakeCommand(*app.get_subcommand(name), name == "simulate" ? 1 : 0, words)
                    : Command{};
  try {
    std::ranges::reverse(words);
    app.require_subcommand(0, 1)->parse(words);
    if (takes_command && command.empty())
      return fail(
          name + ": no command was given" +
              (*simulate || run_options.simulate ? "; it goes after a SPEC such as 16GiB" : ""),
          kUsageError);
    if (*run) return RunCommand(run_options, command);
    if (*simulate) return SimulateCommand(spec, run_options.write, command);
    if (*fit) return FitCommand(fit_options, command);
    if (*diff) return DiffCommand(diff_options);
    if (*fix) return FixCommand(fix_options, command);
    if (*report) return ReportCommand(report_options);
    if (*top) return TopCommand(report_options.path, once);
    if (*path) return PathCommand();
    if (*doctor) return DoctorCommand(python);
    if (!*notify) return fail("no command was given; see gpuwatch --help", kUsageError);
    umask(077);
    return NotifyCommand(event, capture);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return fail(std::string(error.what()) + "; see gpuwatch " +
                    (name.starts_with('-') ? "" : name + " ") + "--help",
                kUsageError);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  }
}

}  // namespace
}  // namespace gpuwatch

// NOLINTNEXTLINE(bugprone-exception-escape): only a misdeclared option can throw past Main
int main(int argc, char** argv) { return gpuwatch::Main({argv + 1, argv + argc}); }
