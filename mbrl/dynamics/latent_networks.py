"""The networks of the latent model: its encoder and decoder, its scales, and its memory."""

from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import hardswish, hardtanh, interpolate

from mbrl.data import Batch, Scaler
from mbrl.data.scaler import MAX_SCALED
from mbrl.nets import MLP
from mbrl.nets.mlp import normalized
from mbrl.tasks import Spaces
from mbrl.tasks.images import Image

IMAGE_CODE, CODE_NOISE = 24, 0.1
GRID, FEATURES, WIDTH = 4, 32, 128
PATCHES = {16: [4], 32: [4, 2], 64: [8, 2]}  # by the image's side, down to a GRID


class ImageCoder(nn.Module):
    """A convolutional autoencoder whose kernels are as wide as their strides.

    Each stage is then a perceptron over patches, which is quick on a CPU, and which SOAP
    can whiten. It works on squares of 16, 32 or 64 pixels, to which other images are resized.
    """

    def __init__(self, image: Image, generator: Generator) -> None:
        super().__init__()
        before, height, width, after = image.layout
        self.image, self.size = image, (height, width)
        self.side = next((side for side in (16, 32) if side >= max(self.size)), 64)
        self.patches = PATCHES[self.side]
        self.scaler = Scaler(self.side**2 * before * after)
        depths = [before * after] + [FEATURES] * len(self.patches)
        shapes = [
            (patch**2 * deep, deeper)
            for patch, (deep, deeper) in zip(self.patches, pairwise(depths), strict=True)
        ]
        dense = [GRID**2 * FEATURES, WIDTH, IMAGE_CODE]

        def network(*sizes: int) -> MLP:
            return MLP(sizes, "hardswish", generator)

        self.down = nn.ModuleList(network(a, 2 * b, b) for a, b in shapes)
        self.up = nn.ModuleList(network(b, 2 * b, a) for a, b in shapes)
        self.to_code, self.from_code = network(*dense), network(*reversed(dense))

    def observe(self, observation: Tensor) -> None:
        self.scaler.update(self._square(observation).flatten(1))

    def scaled(self, observation: Tensor) -> Tensor:
        """Without the mean image, and in one unit for all pixels: [rows, side, side, channels]."""
        square = self._square(observation)
        return (square - self.scaler.mean.view(self.side, self.side, -1)).div_(self._unit)

    def encode(self, scaled: Tensor) -> Tensor:
        values, side = scaled, self.side
        for patch, layer in zip(self.patches, self.down, strict=True):
            side, depth = side // patch, values.shape[-1]
            values = values.reshape(-1, patch, side, patch * depth).transpose(1, 2)
            values = hardswish(normalized(layer(values.reshape(-1, patch**2 * depth))))
        return normalized(self.to_code(values.reshape(-1, GRID**2 * FEATURES)))

    def draw(self, code: Tensor) -> Tensor:
        """The scaled image that a code stands for."""
        values, side = self.from_code.forward(code), GRID
        for patch, layer in zip(self.patches[::-1], list(self.up)[::-1], strict=True):
            values = layer(hardswish(normalized(values.reshape(-1, FEATURES))))
            values = values.view(-1, side, patch, values.shape[1] // patch).transpose(1, 2)
            side *= patch
        return values.reshape(len(code), side, side, -1)

    def decode(self, code: Tensor) -> Tensor:
        """That image, flat and in the task's units."""
        square = self.draw(code) * self._unit + self.scaler.mean.view(self.side, self.side, -1)
        return self.image.flatten(_resized(square, self.size))

    @property
    def _unit(self) -> Tensor:
        return self.scaler.std.square().mean().sqrt()

    def _square(self, observation: Tensor) -> Tensor:
        return _resized(self.image.cut_from(observation), (self.side, self.side))


def _resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    if images.shape[1:3] == size:
        return images
    planes: Tensor = interpolate(images.permute(0, 3, 1, 2), size, mode="bilinear")
    return planes.permute(0, 2, 3, 1)


class Coder(nn.Module):
    """An observation's code: its vector part as it is, and then a learned one for each image."""

    def __init__(self, spaces: Spaces, generator: Generator) -> None:
        super().__init__()
        self.images = [ImageCoder(image, generator) for image in spaces.images]
        self.coders = nn.ModuleList(self.images)  # for their weights
        is_vector = torch.ones(spaces.observation_size, dtype=torch.bool)
        for image in spaces.images:
            is_vector[image.columns] = False
        self.columns = nn.Buffer(is_vector.nonzero()[:, 0], persistent=False)
        self.order = nn.Buffer((~is_vector).argsort(stable=True).argsort(), persistent=False)
        self.sizes = [len(self.columns)] + [IMAGE_CODE] * len(self.images)

    def observe(self, observation: Tensor) -> None:
        for coder in self.images:
            coder.observe(observation)

    def vector(self, observation: Tensor) -> Tensor:
        return observation.index_select(-1, self.columns)

    def encode(self, observation: Tensor) -> Tensor:
        codes = [coder.encode(coder.scaled(observation)) for coder in self.images]
        return torch.cat([self.vector(observation), *codes], -1)

    def decode(self, code: Tensor) -> Tensor:
        vector, *codes = code.split_with_sizes(self.sizes, -1)
        images = [coder.decode(own) for coder, own in zip(self.images, codes, strict=True)]
        return torch.cat([vector, *images], -1).index_select(-1, self.order)

    def loss(self, observation: Tensor, code: Tensor, generator: Generator) -> Tensor:
        """The decoder's. The noise makes codes that lie close stand for images that look alike."""
        total = code.new_zeros(())
        for coder, own in zip(self.images, code.split_with_sizes(self.sizes, -1)[1:], strict=True):
            noise = torch.randn(own.shape, generator=generator, device=own.device)
            drawn = coder.draw(own + CODE_NOISE * noise)
            total = total + (drawn - coder.scaled(observation)).square().mean()
        return total


class Scales(nn.Module):
    """The units of a code, its change (its `pace`), the action and the reward."""

    def __init__(self, code_sizes: list[int], action_size: int) -> None:
        super().__init__()
        self.vector_size, size = code_sizes[0], sum(code_sizes)
        self.vector, self.change = Scaler(self.vector_size), Scaler(self.vector_size)
        self.action, self.reward = Scaler(action_size), Scaler(1)
        self.centre, self.spread = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))
        self.pace = nn.Buffer(torch.ones(size))

    def observe(self, real: Batch, vector: Tensor, next_vector: Tensor) -> None:
        self.action.update(real.task_action)
        self.reward.update(real.reward[:, None])
        if size := self.vector_size:
            self.vector.update(vector)
            self.change.update(next_vector - vector)
            self.centre[:size], self.spread[:size] = self.vector.mean, self.vector.std
            self.pace[:size] = self.change.magnitude

    def follow_images(self, change: Tensor) -> None:
        """An image's code is learned, so how far it moves in a step keeps changing."""
        if (own := change[:, self.vector_size :]).numel():
            self.pace[self.vector_size :].lerp_(own.square().mean().sqrt().clamp(min=1e-3), 0.05)

    def forward(self, code: Tensor, change: Tensor, action: Tensor) -> Tensor:
        pace = self.pace.clone()  # which moves before the gradient is taken
        scaled = [(code - self.centre) / self.spread, change / pace, self.action.scale(action)]
        return hardtanh(torch.cat(scaled, -1), -MAX_SCALED, MAX_SCALED)


class Memory(nn.Module):
    """h′ = keep · h + write, where both come from the step's inputs alone (Feng et al., 2024).

    So a whole sequence takes one pass of the perceptron, and a gradient lasts over many steps.
    """

    def __init__(self, inputs: int, size: int, generator: Generator) -> None:
        super().__init__()
        self.net = MLP([inputs, 2 * size, 2 * size], "hardswish", generator, normalize=True)
        # At first its units keep their contents for 1 to 150 steps.
        self.persistence = nn.Buffer(torch.linspace(-2, 5, size))

    def gates(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`keep`, and the content that fills the rest."""
        gate, content = self.net(inputs).chunk(2, -1)
        return (gate + self.persistence).sigmoid(), content.tanh()

    def update(self, memory: Tensor | None, inputs: Tensor) -> Tensor:
        keep, content = self.gates(inputs)
        return content if memory is None else content.lerp(memory, keep)

    def along(self, inputs: Tensor, is_first: Tensor) -> Tensor:
        """`update` over [time, sequences, ...], in log₂(time) passes (Hillis and Steele, 1986)."""
        keep, content = (x.unflatten(0, is_first.shape) for x in self.gates(inputs.flatten(0, 1)))
        keep, reach = keep * ~is_first[..., None], 1
        memory: Tensor = (1 - keep) * content
        while reach < len(memory):
            memory = memory + keep * _delayed(memory, reach)
            keep, reach = keep * _delayed(keep, reach), 2 * reach
        return memory


def _delayed(values: Tensor, steps: int) -> Tensor:
    return torch.constant_pad_nd(values, (0, 0, 0, 0, steps, -steps))
