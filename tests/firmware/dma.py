"""Tests the DMA controllers and the check of their transfers, on drivers that use the registers directly."""

import json
import re

from check import H743, Test, source

OTHER = "MEMORY {{ FLASH : ORIGIN = {:#x}, LENGTH = 1M\n RAM : ORIGIN = {:#x}, LENGTH = 128K }}\n"


class Drivers(Test):
    def use(self, name, chip, core, memory):
        self.text, self.chip = source(name), chip
        (self.folder / "dma.h").write_text(source("dma.h"))
        self.build(self.text, core, memory)

    def call(self, function, *arguments):
        return self.profile(f"--chip {self.chip} --function {function} -- {' '.join(map(str, arguments))}")

    def line_of(self, mark):
        lines = enumerate(self.text.splitlines(), 1)
        return next((number for number, line in lines if re.search(rf"//.* {mark}\b", line)), None)

    def assert_clean(self, profile):
        self.assertEqual([profile["hazards"], profile["status"]], [[], 0])
        self.assertIn("returned, with 0 ", profile["ending"])
        self.assertGreater(profile["dma"]["transfers"], 0)

    def assert_caught(self, bugs):
        for function, kind, data in bugs:
            with self.subTest(function):
                profile = self.call(function, 0)
                hazards = profile["hazards"]
                found = [(it["kind"], it["data"], it["line"], (it["transfer"] or {}).get("line")) for it in hazards]
                lines = self.line_of(f"access {function}"), self.line_of(f"start {function}")
                self.assertEqual(found, [(kind, data, *lines)])
                self.assertEqual(profile["status"], 1)
                self.assert_clean(self.call(function, 1))


class Stm32(Drivers):
    def setUp(self):
        super().setUp()
        self.use("dma_stm32.c", "stm32h743", "m7", H743)

    def test_each_bug_is_found_at_its_lines_and_each_fix_is_clean(self):
        self.assert_caught([
            ("send", "missing_clean", "greeting"),
            ("receive", "stale_read", "target"),
            ("invalidate_early", "speculative_fill", "target"),
            ("wipe", "eviction_overwrite", "target"),
            ("share_a_line", "eviction_overwrite", "target"),
            ("lose_a_neighbour", "dirty_discarded", "source"),
            ("invalidate_everything", "dirty_discarded", "source"),
            ("invalidate_the_stack", "dirty_discarded", "(stack)"),
            ("refill_early", "race", "source"),
            ("omit_barrier", "missing_barrier", "source"),
            ("reach", "unreachable", "(other memory in DTCM)"),
            ("region_too_small", "stale_read", "reply"),
            ("halves", "stale_read", "target"),
            ("basic_controller", "unreachable", "target"),
            ("linked_list", "missing_clean", "node"),
            ("doorbell", "missing_barrier", "ring"),
            ("frame", "stale_read", "target"),
        ])  # fmt: skip

    def test_correct_drivers_raise_no_alarm(self):
        for function in "latest_samples", "interrupt_at_half_and_end", "exchange_in_place", "doorbell_in_device_memory":
            with self.subTest(function):
                self.assert_clean(self.call(function))

    def test_transfers_take_their_peripherals_time(self):
        for function, seconds in ("send", 20 * 100e-6), ("receive", 64 * 100e-6), ("double_buffers", 48 * 10e-6):
            with self.subTest(function):
                profile = self.call(function, 1)
                self.assert_clean(profile)
                self.assertAlmostEqual(profile["seconds"] / seconds, 1, delta=0.06)

    def test_the_text_has_the_output_the_fix_and_both_stacks(self):
        run = self.run_here("tilewright profile fw.elf --chip stm32h743 --function send -- 0", text=True)
        self.assertEqual(run.stdout, "abcdefghijklmnopqrst")
        self.assertIn("1 transfer of DMA1 checked, with 1 HAZARD", run.stderr)
        self.assertIn("`SCB_CleanDCache_by_Addr(&greeting, 20)`", run.stderr)
        self.assertRegex(run.stderr, rf"start +send +main.c:{self.line_of('start send')}\nstore +send +main.c:")

    def test_a_hazard_outweighs_the_exit_status_and_survives_a_sum(self):
        run = self.run_here("tilewright profile fw.elf --chip stm32h743 -o saved.json")
        total = self.run_here("tilewright report saved.json saved.json --json")
        profile = json.loads(total.stdout)
        [hazard] = [it for it in profile["hazards"] if it["kind"] == "stale_read"]
        self.assertEqual([run.returncode, total.returncode, profile["dma"]["transfers"]], [1, 1, 2])
        for part in "transfer", "access":
            functions = [call["function"] for call in hazard[part]["call_stack"]]
            self.assertEqual(functions, ["receive", "main", "run", "reset"])
        unchecked = self.profile("--chip stm32h743 --no-dma-check")
        self.assertEqual([unchecked["status"], unchecked["dma"], unchecked["hazards"]], [5, None, []])

    def test_a_bus_master_without_a_model_is_named(self):
        profile = self.call("without_a_model")
        dma = profile["dma"]
        self.assertEqual([dma["unchecked"], dma["transfers"], profile["hazards"]], [["SDMMC1"], 0, []])
        self.assertIn("SDMMC1 was started and has no model", " ".join(profile["warnings"]))


class OtherChips(Drivers):
    def test_edma(self):
        self.use("dma_imxrt.c", "imxrt1062", "m7", OTHER.format(0x60000000, 0x20200000))
        self.assert_caught([("scatter", "missing_clean", "source"), ("receive", "stale_read", "target")])
        self.assert_clean(self.call("linked_channels"))

    def assert_sends_in_time(self, function):
        profile = self.call(function)
        self.assert_clean(profile)
        self.assertIn(round(profile["seconds"] / 100e-6), range(20, 23), "the time, in characters")
        run = self.run_here(f"tilewright profile fw.elf --chip {self.chip} --function {function}", text=True)
        self.assertEqual(run.stdout, "twenty characters...")

    def test_stm32f4(self):
        self.use("dma_stm32f4.c", "stm32f4", "m4", OTHER.format(0x08000000, 0x20000000))
        self.assert_sends_in_time("send_by_stream")
        self.assert_caught(
            [("copy_from_ccm", "unreachable", "(other memory in CCM)"), ("read_early", "race", "target")]
        )

    def test_stm32g4(self):
        self.use("dma_stm32f4.c", "stm32g4", "m4", OTHER.format(0x08000000, 0x20000000).replace("128K", "96K"))
        self.assert_sends_in_time("send_by_channel")
        self.assert_caught([("copy_past_the_alias", "unreachable", "(other memory in CCM)")])

    def test_rp2350(self):
        self.use("dma_rp2350.c", "rp2350", "m33", OTHER.format(0x10000000, 0x20000000))
        for function in "restart_itself", "go_on_endlessly", "read_backwards":
            with self.subTest(function):
                self.assert_clean(self.call(function))

    def test_rp2040(self):
        self.use("dma_rp.c", "rp2040", "m0", OTHER.format(0x10000000, 0x20000000))
        self.assert_caught([("read_early", "race", "target")])
        for function in "gather", "checksum":
            self.assert_clean(self.call(function))

    def test_random_registers_neither_crash_nor_hang_the_command(self):
        h743 = [(0x40020000, 52), (0x58025400, 42), (0x52000040, 32), (0x40029100, 26), (0x40013000, 13)]
        for chip, core, flash, ram, blocks in [
            ("stm32h743", "m7", 0x08000000, 0x24000000, h743),
            ("stm32f746", "m4", 0x08000000, 0x20010000, [(0x40029004, 7)]),
            ("imxrt1062", "m7", 0x60000000, 0x20200000, [(0x400E9000, 16)]),
            ("rp2350", "m33", 0x10000000, 0x20000000, [(0x50000000, 64)]),
        ]:
            self.use("dma_wild.c", chip, core, OTHER.format(flash, ram))
            for first, words in blocks:
                with self.subTest(f"{chip} at {first:#x}"):
                    self.assertIn("returned", self.call("scribble", first, words, ram + 0x20000)["ending"])
