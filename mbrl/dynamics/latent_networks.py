"""The networks of the latent model: its encoder and decoder, its scales, and its memory."""

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import conv2d, hardswish, hardtanh, interpolate

from mbrl.data import Batch, Scaler
from mbrl.data.scaler import MAX_SCALED
from mbrl.nets import MLP
from mbrl.nets.mlp import normalized
from mbrl.tasks import Spaces
from mbrl.tasks.images import Image

IMAGE_CODE, CODE_NOISE, WIDTH = 16, 0.1, 128
SIDE, BLUR = 16, 0.7  # of the square that an image is shrunk to, and the blur's deviation in it


class Convolution(nn.Module):
    """Its kernel is kept as a matrix, [inputs, outputs], which SOAP can whiten."""

    def __init__(
        self, inputs: int, outputs: int, width: int, stride: int, generator: Generator
    ) -> None:
        super().__init__()
        self.matrix = MLP([inputs * width**2, outputs], "hardswish", generator)
        self.width, self.stride = width, stride

    def forward(self, planes: Tensor) -> Tensor:
        [(weight, bias)] = self.matrix.layers
        kernel = weight.T.unflatten(1, (-1, self.width, self.width))
        return hardswish(conv2d(planes, kernel, bias[0], self.stride, (self.width - 1) // 2))


class ImageCoder(nn.Module):
    """An encoder and a decoder, built so that the code moves smoothly when the scene does.

    Blurred, a thin pole that moves changes the same pixels gradually. Of each feature map, the
    encoder keeps only the moments: how much of it there is, where, and how it is spread.
    """

    def __init__(self, image: Image, generator: Generator) -> None:
        super().__init__()
        before, height, width, after = image.layout
        self.image, self.size, channels = image, (height, width), before * after
        self.down, self.across = (nn.Buffer(_blur(side), persistent=False) for side in self.size)
        self.scaler = Scaler(SIDE**2 * channels)
        self.features = nn.Sequential(
            Convolution(channels, 16, 4, 2, generator),
            Convolution(16, 32, 3, 1, generator),
            Convolution(32, 16, 1, 1, generator),
        )
        x, y = torch.cartesian_prod(*[torch.linspace(-1, 1, SIDE // 2)] * 2).T
        powers = torch.stack([x**0, x, y, x * x, x * y, y * y])
        self.powers = nn.Buffer(powers, persistent=False)
        self.to_code = MLP([len(powers) * 16, WIDTH, IMAGE_CODE], "hardswish", generator)
        sizes = [IMAGE_CODE, WIDTH, WIDTH, SIDE**2 * channels]
        self.draw = MLP(sizes, "hardswish", generator, normalize=True, output_gain=0.3)

    def observe(self, observation: Tensor) -> None:
        self.scaler.update(self._square(observation))

    def scaled(self, observation: Tensor) -> Tensor:
        """The flat square without the mean image, and in one unit for all pixels."""
        return (self._square(observation) - self.scaler.mean).div_(self._unit)

    def encode(self, scaled: Tensor) -> Tensor:
        maps = self.features(_planes(scaled)).flatten(2).mT  # [rows, places, features]
        return normalized(self.to_code(normalized((self.powers @ maps).flatten(1))))

    def decode(self, code: Tensor) -> Tensor:
        """The image that a code stands for, flat and in the task's size and units."""
        planes = _planes(self.draw(code) * self._unit + self.scaler.mean)
        planes = interpolate(planes, self.size, mode="bilinear")
        return self.image.flatten(planes.permute(0, 2, 3, 1))

    @property
    def _unit(self) -> Tensor:
        return self.scaler.std.square().mean().sqrt()

    def _square(self, observation: Tensor) -> Tensor:
        image = self.image.cut_from(observation)
        short = (self.down @ image.flatten(2)).unflatten(2, image.shape[2:])
        return torch.einsum("nywc,xw->nyxc", short, self.across).flatten(1)


def _blur(side: int) -> Tensor:
    """The Gaussian weights of so many pixels in each of the square's: [SIDE, side]."""
    old, new = ((torch.arange(count) + 0.5) / count for count in (side, SIDE))
    return (-0.5 * ((new[:, None] - old) * SIDE / BLUR) ** 2).softmax(1)


def _planes(square: Tensor) -> Tensor:
    return torch.unflatten(square, 1, (SIDE, SIDE, -1)).permute(0, 3, 1, 2)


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
        self.net = MLP([inputs, WIDTH, 2 * size], "hardswish", generator, normalize=True)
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
